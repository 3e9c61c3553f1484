"""A thread-safe LRU cache with a size limit in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary


class LruCache[Value]:
    """Evicts the least recently used values when their total size exceeds `max_bytes`.

    The two newest values are always retained, or volumes scrolled side by side would evict each other.
    """

    def __init__(self, max_bytes: int, get_size: Callable[[Value], int]) -> None:
        self.max_bytes = max_bytes
        self._get_size = get_size
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._total_bytes = 0
        self._lock = threading.Lock()
        self._key_locks: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()

    def get_or_create(self, key: Hashable, create_value: Callable[[], Value]) -> Value:
        """Return the value cached under `key`, calling `create_value` on a miss.

        Concurrent calls with the same `key` create the value once. Calls with other keys do not block.
        """
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.RLock())
        with key_lock:
            with self._lock:
                if key in self._values:
                    self._values.move_to_end(key)
                    return self._values[key]
            value = create_value()
            with self._lock:
                self._values[key] = value
                self._total_bytes += self._get_size(value)
                while self._total_bytes > self.max_bytes and len(self._values) > 2:
                    self._total_bytes -= self._get_size(self._values.popitem(last=False)[1])
        return value

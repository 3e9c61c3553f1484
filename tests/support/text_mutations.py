"""Random edits of text files, for fuzzing their parsers."""

_INSERTIONS = (
    *",;|\t\"'#.-+e 0\n\r\0\ufeff\u2212\u00b2\u0663\u00a0\u2028",
    *("\r\n", '""', "nan", "inf", "1e999", "9" * 400, "x", "y", "case", "slice", "contour", "mm", "=1+1"),
)
_ENCODINGS = ("utf-8", "utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252")


def mutate_text(text, rng):
    """Return `text`, encoded, after a few insertions, deletions and line swaps drawn from `rng`."""
    for _ in range(rng.randint(1, 5)):
        index = rng.randrange(len(text) + 1)
        match rng.randrange(4):
            case 0 | 1:
                text = text[:index] + rng.choice(_INSERTIONS) + text[index:]
            case 2:
                text = text[:index] + text[index + rng.randint(1, 4) :]
            case _:
                lines = text.split("\n")
                lines.insert(rng.randrange(len(lines)), rng.choice(lines))
                text = "\n".join(lines)
    content = text.encode(rng.choice(_ENCODINGS), errors="replace")
    return content[: rng.randrange(len(content) + 1)] if rng.random() < 0.1 else content

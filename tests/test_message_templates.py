"""A preformatted string has no fields, so a path or a case name in it would escape redaction."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MESSAGE_CLASSES = {"Message", "MessageError", "UnreadableFile"}
MESSAGE_FUNCTIONS = {
    "create_corruption_error",
    "format_message",
    "show_status",
    "show_warning",
    "translate_read_errors",
}


def get_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def find_message_classes(nodes):
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    names = set(MESSAGE_CLASSES)
    while subclasses := {node.name for node in classes if names & set(map(get_name, node.bases))} - names:
        names |= subclasses
    return names


def is_preformatted(node, variables=()):
    match node:
        case ast.JoinedStr():
            return True
        case ast.BinOp(op=ast.Add() | ast.Mod()):
            return not (isinstance(node.left, ast.TemplateStr) and isinstance(node.right, ast.TemplateStr))
        case ast.BinOp(op=ast.Mult()):
            return is_preformatted(node.left, variables)
        case ast.Call(func=ast.Name(id="str" | "repr" | "format") | ast.Attribute(attr="format")):
            return True
        case ast.Call(func=ast.Attribute(value=ast.Constant(), attr="join")):
            return True
        case ast.IfExp():
            return is_preformatted(node.body, variables) or is_preformatted(node.orelse, variables)
        case ast.BoolOp():
            return any(is_preformatted(value, variables) for value in node.values)
        case ast.Name():
            return node.id in variables
    return False


def find_preformatted_variables(function):
    return {
        get_name(target)
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and is_preformatted(node.value)
        for target in node.targets
    }


def find_violations(node, classes, variables=(), in_message_class=False):
    """Yield the line number of each preformatted argument that becomes a message."""
    if isinstance(node, ast.ClassDef):
        in_message_class = node.name in classes
    elif isinstance(node, ast.FunctionDef):
        variables = {*variables, *find_preformatted_variables(node)}
    elif isinstance(node, ast.Call):
        name = get_name(node.func)
        if name in classes | MESSAGE_FUNCTIONS or (in_message_class and name == "__init__"):
            arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
            yield from (argument.lineno for argument in arguments if is_preformatted(argument, variables))
    for child in ast.iter_child_nodes(node):
        yield from find_violations(child, classes, variables, in_message_class)


@pytest.fixture(scope="module")
def trees():
    """The syntax tree of each source file, by relative path."""
    paths = [path for package in ("app", "core") for path in sorted((ROOT / package).rglob("*.py"))]
    return {path.relative_to(ROOT): ast.parse(path.read_bytes()) for path in paths}


@pytest.fixture(scope="module")
def nodes(trees):
    return [node for tree in trees.values() for node in ast.walk(tree)]


@pytest.mark.parametrize(
    ("names", "node_type"), [(MESSAGE_FUNCTIONS, ast.FunctionDef), (MESSAGE_CLASSES, ast.ClassDef)]
)
def test_every_checked_name_is_defined(nodes, names, node_type):
    assert names - {node.name for node in nodes if isinstance(node, node_type)} == set()


def test_no_message_is_built_from_a_preformatted_string(trees, nodes):
    classes = find_message_classes(nodes)
    assert "WormtrailError" in classes
    assert [f"{path}:{line}" for path, tree in trees.items() for line in find_violations(tree, classes)] == []


@pytest.mark.parametrize(
    ("source", "violation_count"),
    [
        ("Message(f'{path}')", 1),
        ("Message('Cannot read ' + name)", 1),
        ("notifier.show_status(f'{path}'); notifier.show_warning(f'{path}')", 2),
        ("redactor.format_message(f'{path}')", 1),
        ("Message('%s' % name)", 1),
        ("Message('{}'.format(name))", 1),
        ("Message(', '.join(names))", 1),
        ("Message(f'{path}' if path else '')", 1),
        ("files.UnreadableFile(path, reason=str(error))", 1),
        ("def fail():\n text = f'{path}'\n raise MessageError(text)", 1),
        ("class A(MessageError): ...\nclass B(A): ...\nB(f'{path}')", 1),
        ("class A(MessageError):\n def __init__(self): super().__init__(f'{path}')", 1),
        ("Message(t'{path}'); Message('Text.'); Message(error.message); ValueError(f'{path}')", 0),
    ],
)
def test_the_check_detects_each_form_of_formatting(source, violation_count):
    tree = ast.parse(source)
    assert len(list(find_violations(tree, find_message_classes(ast.walk(tree))))) == violation_count

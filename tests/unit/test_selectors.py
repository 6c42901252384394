import subprocess
import sys

import pytest

from berth.model.cel import SelectorError, Version, selects
from berth.model.values.quantity import nanos
from tests.support.selectors import ATTRIBUTES, CAPACITY, DRIVER, ERRORS, FALSE, TRUE, UNCOSTED


def key(name):
    domain, _, name = name.rpartition("/")
    return domain or DRIVER, name


def answer(expression, **more):
    attributes = {
        key(name): Version(value) if kind == "version" else value
        for name, typed in (ATTRIBUTES | more).items()
        for kind, value in typed.items()
    }
    return selects(expression, DRIVER, attributes, {key(n): nanos(v) for n, v in CAPACITY.items()}, False)


@pytest.mark.parametrize("expression", TRUE + UNCOSTED + FALSE)
def test_a_selector_has_the_answer_that_kubernetes_gives(expression):
    assert answer(expression) is (expression not in FALSE)


@pytest.mark.parametrize(("expression", "message"), ERRORS.items())
def test_a_selector_fails_where_it_does_in_kubernetes(expression, message):
    with pytest.raises(SelectorError, match=message):
        answer(expression)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("OWN.model.includes(OWN.model)", True),
        ("OWN.model.includes(OWN.model.substring(1))", False),
        ("semver('1.2.3+build').includes(semver('1.2.3'))", True),
        ("[1, 2].includes(2) && !['a'].includes('b')", True),
        ("dyn(true).includes(1)", False),
    ],
)
def test_includes_takes_a_single_value_for_a_list_of_one(expression, expected):
    assert answer(expression.replace("OWN", f"device.attributes['{DRIVER}']")) is expected


def nested(start, step, depth, end="size(v) > 0"):
    return f"cel.bind(v, {start}, " + f"cel.bind(v, {step}, " * depth + end + ")" * (depth + 1)


DIGITS = str(list(range(10)))
TOO_COSTLY = {
    "a string that doubles": nested("'0123456789'", "v + v + v + v", 14),
    "a list that doubles": nested("[1]", "v + v + v + v", 14),
    "lists that share their parts": nested("[1]", "[v, v, v, v]", 14, "v == v"),
    "maps that share their parts": nested("{1: 1}", "{1: v, 2: v, 3: v, 4: v}", 14, "v == v"),
    "a replacement in itself": nested("'aaaaaaaaaa'", "v.replace('a', v)", 4),
    "a join with itself": nested("'aaaaaaaaaa'", "v.split('').join(v)", 4),
    "a format of itself": nested("'aaaaaaaaaa'", "'%s%s%s%s'.format([v, v, v, v])", 12),
    "growth through a macro": nested("['aaaaaaaaaa']", "v.map(s, s + s + s + s)", 13),
    "growth through an optional": nested("'aaaaaaaaaa'", "optional.of(v + v + v + v).value()", 13),
    "loops in loops": f"{DIGITS}.all(n, " * 8 + "true" + ")" * 8,
    "many large patterns": f"{DIGITS}.all(n, " * 3 + "'a'.matches('a{900}')" + ")" * 3,
}


@pytest.mark.parametrize("expression", TOO_COSTLY.values(), ids=TOO_COSTLY)
def test_a_costly_selector_is_refused_before_it_runs(expression):
    with pytest.raises(SelectorError, match="could take too long"):
        answer(expression)


def test_the_cost_counts_what_the_device_holds():
    squared = f"cel.bind(s, device.attributes['{DRIVER}'].model, size(s.replace('a', s)) > 0)"
    assert answer(squared)
    with pytest.raises(SelectorError, match="could take too long"):
        answer(squared, model={"string": "a" * 100_000})


def test_a_selector_may_search_every_attribute_of_the_largest_device():
    full = {f"name{i}": {"string": "x" * 64} for i in range(25)}
    assert answer("device.attributes.exists(d, device.attributes[d].exists(n, n.matches('24$')))", **full)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "Syntax error"),
        ("device.driver ==", "1:17: Syntax error"),
        ("true || " * 1300 + "true", "longer than 10 KiB"),
        ("(" * 200 + "true" + ")" * 200, "recursion limit"),
        ("'\ud800' == ''", "Unicode"),
        ("gadget.driver == ''", "gadget"),
        ("format.dns1123Label().validate('a').hasValue()", "does not have the function"),
        ("lists.range(1000000).size() > 0", "does not have the function lists.range"),
        ("Gadget{size: 1} == 1", "unknown type"),
        ("isURL('mailto:me')", "only plain URLs"),
        (r"'a'.matches('\\pL{900}')", "too large"),
        ("quantity() == 1", "arguments to quantity"),
        ("isQuantity('1', 2)", "arguments to isQuantity"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_berth_cannot_evaluate_is_refused_in_a_line(expression, message):
    with pytest.raises(SelectorError, match=message) as refusal:
        answer(expression)
    assert len(str(refusal.value)) <= 160
    assert "\n" not in str(refusal.value)


def test_the_library_is_not_loaded_until_a_selector_runs():
    script = "import sys, berth.model.cel, berth.plugins.defaults; print('cel_expr_python' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_selector_whose_macros_expand_too_deeply_is_refused_for_that():
    with pytest.raises(SelectorError, match="it is nested too deeply"):
        answer("[1].map(x, " * 20 + "1" + ")" * 20 + ".size() > 0")


def test_protobuf_is_not_loaded_until_an_expression_is_compiled():
    code = "import sys, berth.cli.main, berth.testing; sys.exit('google.protobuf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

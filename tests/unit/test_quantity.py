import pytest

from berth.model.errors import BerthError
from berth.model.values.quantity import LARGEST, exact, rounded, spelled


@pytest.mark.parametrize(
    ("quantity", "millicores", "units"),
    [
        ("1", 1000, 1),
        (2, 2000, 2),
        (0.1, 100, 1),
        ("+1.5", 1500, 2),
        (".5", 500, 1),
        ("5.", 5000, 5),
        ("250m", 250, 1),
        ("1500u", 2, 1),
        ("1n", 1, 1),
        ("2k", 2_000_000, 2000),
        ("1.5Ki", 1_536_000, 1536),
        ("1Gi", 2**30 * 1000, 2**30),
        ("1e3", 1_000_000, 1000),
        ("12E2", 1_200_000, 1200),
        ("5e-3", 5, 1),
        ("1E", LARGEST, LARGEST),
        ("1e999999999", LARGEST, LARGEST),
        ("1e-999999999", 1, 1),
        ("0", 0, 0),
    ],
)
def test_every_spelling_of_a_quantity_is_read_and_rounded_up(quantity, millicores, units):
    assert rounded(exact({"cpu": quantity, "memory": quantity})) == {"cpu": millicores, "memory": units}


@pytest.mark.parametrize("text", ["", "lots", "1GB", "1K", "1 Gi", "1e", "--1", "1.2.3", "9" * 1000])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(BerthError, match="is not a quantity"):
        exact({"cpu": text})


def test_amounts_are_spelled_as_in_a_manifest():
    amounts = [("cpu", 300), ("cpu", 2000), ("memory", 3 * 2**29), ("memory", 1000), ("a.io/gpu", 1024)]
    assert [spelled(*amount) for amount in amounts] == ["300m", "2", "1536Mi", "1000", "1024"]

from datetime import timedelta

import pytest

from evalplane.api.base import now
from evalplane.controller.authority import is_due, new_authority, new_certificate
from evalplane.controller.certificates import usable

HOST = "evalplane.ops.svc"
OURS, ANOTHER = new_authority(now()), new_authority(now())
GOOD = new_certificate(OURS, [HOST], now())


def test_pods_are_given_only_the_authority_that_signed():
    bundle = ANOTHER["tls.crt"] + b"# ours\n" + OURS["tls.crt"]
    assert usable(GOOD | {"ca.crt": bundle}, HOST).authority == OURS["tls.crt"].decode().strip()


def test_a_secret_from_files_with_windows_line_ends_is_usable():
    assert usable({key: value.strip().replace(b"\n", b"\r\n") for key, value in GOOD.items()}, HOST)


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        (GOOD | {"ca.crt": b""}, "it has no ca.crt"),
        (GOOD | {"ca.crt": b"\x30\x82"}, "holds no PEM certificate"),
        (GOOD | {"ca.crt": ANOTHER["tls.crt"]}, "would refuse it"),
        (GOOD | {"tls.key": OURS["tls.key"]}, "belong together"),
        (new_certificate(OURS, ["evalplane"], now()), "Hostname mismatch"),
        (new_certificate(OURS, [HOST], now() - timedelta(days=91)), "has expired"),
    ],
)
def test_a_secret_that_pods_would_refuse_is_turned_down_with_the_cause(pair, cause):
    with pytest.raises(ValueError, match=cause):
        usable(pair, HOST)


def test_a_certificate_is_renewed_a_month_before_its_end():
    assert [is_due(GOOD, now() + timedelta(days=days)) for days in (59, 61)] == [False, True]

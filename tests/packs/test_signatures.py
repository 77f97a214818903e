from scellis.packs import signatures
from scellis.packs.keys import Key, verify


def test_each_forgery_among_many_signatures_is_found(monkeypatch):
    monkeypatch.setattr(signatures.os, "cpu_count", lambda: 4)
    key, forged = Key.generate(), {0, 130, 131, 299}
    claims = [(b"%d" % at, key.sign(b"%d" % (at + (at in forged)))) for at in range(300)]
    verdicts = signatures.each_holds(lambda claim: verify(key.public, *claim), claims)
    assert verdicts == [at not in forged for at in range(300)]

"""What the relay does for those who are not on its allow-list: nothing."""

from scellis.packs.keys import Key
from scellis.registry.protocol.permits import IDENTITY_HEADER, audience_of
from scellis.registry.protocol.relay import relay_purpose


def test_a_stranger_gets_no_archive_and_causes_no_write(scene, served):
    name, key = scene.subscribe(3), Key.generate()
    scene.publish()
    job, spent = scene.job(name), served[1] / "storage/access/spent"
    before = {*spent.glob("*")}
    token = scene.url.issuer.token(audience_of(scene.url.key, relay_purpose()), repository="e/fork")
    assert scene.report(job, "in_progress", None, key, {IDENTITY_HEADER: token}).status == 403
    assert {*spent.glob("*")} == before
    assert scene.download(job, key).status == 403

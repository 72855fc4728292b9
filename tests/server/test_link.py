"""The public port, over real TLS on loopback."""

import json
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from flwr.app import Error, Message
from flwr.clientapp import ClientApp
from flwr.superlink.main import create_app

from glioma_client.site import join
from glioma_client.site.home import Home, Membership
from glioma_client.site.join import join_study
from glioma_client.site.node import serve
from glioma_client.site.tls import trust_only
from glioma_common import wire
from glioma_common.address import Address
from glioma_common.enrolment import ENROL_PATH, Invite
from glioma_common.errors import GliomaError
from glioma_common.messages import Upload
from glioma_common.schema import read_json
from glioma_common.version import VERSION
from glioma_server.federation.link.link import open_link
from glioma_server.federation.link.port import PUBLIC_PATHS
from glioma_server.federation.post import Post, Refused
from glioma_server.study import roster
from glioma_server.study.folder import StudyFolder
from glioma_server.study.roster import Roster
from support.commands import client, wait_until
from support.local import tiny_plan


@pytest.fixture
def study(tmp_path):
    with Address("127.0.0.1", 0).listen() as listener:
        address = Address("127.0.0.1", listener.getsockname()[1])
        folder = StudyFolder.create(tmp_path / "study", tiny_plan(), address)
        Roster(folder).invite(["north", "south"])
        with open_link(folder, listener):
            yield folder


def invite_file(study, site="north"):
    return study.path / "invites" / f"{site}.invite"


def invite(study, site="north"):
    return read_json(Invite, invite_file(study, site))


def test_a_used_token_is_refused_but_its_owner_may_repeat(study, cohort, tmp_path):
    for _ in range(2):
        client("join", invite_file(study), cohort, "--home", tmp_path / "first")
    said = client("join", invite_file(study), cohort, "--home", tmp_path / "second", expect=1)
    assert "token has already been used" in said


def test_a_wrong_ca_is_refused_and_spends_no_token(study, cohort, tmp_path):
    other = StudyFolder.create(tmp_path / "other", tiny_plan(), Address("127.0.0.1", 1))
    forged = json.loads(invite_file(study).read_text())
    forged["coordinator"]["ca"] = other.coordinator().ca
    (tmp_path / "forged.invite").write_text(json.dumps(forged))
    said = client("join", tmp_path / "forged.invite", cohort, "--home", tmp_path / "home", expect=1)
    assert "does not pass the check against the invite's CA" in said
    assert not Roster(study).members()["north"].token_used

    coordinator = forged["coordinator"]
    Home(tmp_path / "home").remember(
        Membership(coordinator=coordinator, site="north", task=forged["task"], data=cohort)
    )
    assert "invite's CA" in client("run", "--home", tmp_path / "home", expect=1)


def test_an_unknown_key_is_refused(study, cohort, tmp_path):
    home = Home(tmp_path / "home")
    join_study(home, invite(study), cohort)
    (home.folder / "site.key").unlink()
    assert "does not know this site's key" in client("run", "--home", home.folder, expect=1)


def test_a_new_invite_voids_the_old_token_and_then_the_old_key(study, cohort, tmp_path):
    old = invite(study)
    join_study(Home(tmp_path / "old"), old, cohort)
    Roster(study).invite(["north"])
    with pytest.raises(GliomaError, match="token is not known"):
        join_study(Home(tmp_path / "new"), old, cohort)
    join_study(Home(tmp_path / "new"), invite(study), cohort)
    assert "does not know this site's key" in client("run", "--home", tmp_path / "old", expect=1)


def test_one_key_cannot_be_two_sites(study, cohort, tmp_path):
    join_study(Home(tmp_path / "home"), invite(study), cohort)
    with pytest.raises(GliomaError, match="already enrolled as another site"):
        join_study(Home(tmp_path / "home"), invite(study, "south"), cohort)


def test_an_incompatible_site_hears_both_versions(study, cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(join, "VERSION", "9.4.0")
    with pytest.raises(GliomaError, match=f"{VERSION} and this site runs 9.4.0"):
        join_study(Home(tmp_path / "home"), invite(study), cohort)
    assert not Roster(study).members()["north"].token_used


def test_only_enrolment_and_the_fleet_paths_answer(study):
    stock = create_app().openapi()["paths"]
    assert any("/control/" in path for path in stock)
    assert any("/runtime/" in path for path in stock)
    closed = {*stock, "/", "/docs", "/openapi.json", "/v1/fleet/%2e%2e/control/list-nodes"}
    closed -= PUBLIC_PATHS
    assert {"/v1/fleet/get-fab", "/v1/fleet/register-node"} < closed
    trust = trust_only(study.coordinator())
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    headers = {"content-type": "application/protobuf"}
    with httpx.Client(base_url=f"https://{study.identity.address}", verify=trust) as web:
        for path in closed:
            assert web.post(path, headers=headers).status_code == 404, path
            assert web.get(path).status_code == 404, path
        for path in PUBLIC_PATHS - {ENROL_PATH}:
            assert web.post(path, headers=headers).status_code == 401, path
        assert web.post(ENROL_PATH, content=b"{").status_code == 400
    with pytest.raises(httpx.TransportError):
        httpx.post(f"http://{study.identity.address}{ENROL_PATH}")


def test_keys_and_invites_are_private(study, cohort, tmp_path):
    join_study(Home(tmp_path / "home"), invite(study), cohort)
    secrets = [*tmp_path.rglob("*.key"), *tmp_path.rglob("*.invite")]
    assert len(secrets) == 5
    assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}


def test_an_expired_invite_is_refused(study, cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(roster, "INVITE_DAYS", -1)
    Roster(study).invite(["north"])
    with pytest.raises(GliomaError, match="The invite expired on"):
        join_study(Home(tmp_path / "home"), invite(study), cohort)


def test_the_port_caps_bodies_and_failed_enrolments(study, cohort, tmp_path):
    trust = trust_only(study.coordinator())
    with httpx.Client(base_url=f"https://{study.identity.address}", verify=trust) as web:
        assert web.post(ENROL_PATH, content=bytes(10_000)).status_code == 413
        assert web.post("/v1/fleet/push-object", content=bytes(9 * 2**20)).status_code == 413
        assert web.post(ENROL_PATH, content=iter([b"{}"])).status_code == 411
        codes = [web.post(ENROL_PATH, content=b"{}").status_code for _ in range(11)]
    assert codes == [400] * 10 + [429]
    with pytest.raises(GliomaError, match="Too many attempts"):
        join_study(Home(tmp_path / "home"), invite(study), cohort)


@pytest.mark.parametrize("size", [0, 4 * 2**20 - 200, 12 * 2**20])
def test_a_message_of_any_size_goes_there_and_back_and_nothing_of_it_stays(size, tmp_path):
    home, app, asked = Home(tmp_path / "home"), ClientApp(), []
    values = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)

    @app.query()
    def reverse(message, context):
        asked.append(wire.arrays_of(message.content)["values"])
        answer = wire.pack(Upload(), {"values": asked[0][::-1]}) if len(asked) == 1 else Error(100)
        return Message(answer, reply_to=message)

    with Address("127.0.0.1", 0).listen() as listener, ThreadPoolExecutor() as pool:
        study = StudyFolder.create(tmp_path / "s", tiny_plan(), Address(*listener.getsockname()))
        Roster(study).invite(["north"])
        with open_link(study, listener) as link:
            join_study(home, invite(study), tmp_path)
            site = pool.submit(
                serve,
                app,
                study.coordinator(),
                home.key(),
                lambda: len(asked) == 2,
                insist=lambda: False,
            )
            post, replies = Post(link.grid, link.nodes), []
            for _ in range(2):
                post.send({"north": wire.pack(Upload(), {"values": values})})
                replies.append(wait_until(lambda: post.receive("north"), seconds=60))
            site.result()
    np.testing.assert_array_equal(wire.arrays_of(replies[0])["values"], values[::-1])
    assert replies[1] == Refused(100)
    mailbox = link.grid.mailbox
    assert not (mailbox.message_ins_store or mailbox.message_res_store)
    assert not (mailbox.object_store.store or mailbox._object_push_sessions)
    assert not any(mailbox.object_store.run_objects_mapping.values())

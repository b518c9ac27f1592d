"""Whatever lets `ssh board` in must let edgepipe in, and no more. Each case is tried with both."""

import subprocess

import pytest

KEY, HOSTS = "IdentityFile $LAB_RUN/id", "UserKnownHostsFile $LAB_RUN/known_hosts"
OWN_HOSTS = "UserKnownHostsFile $LAB_RUN/own"
AGENT = "ssh-agent -a $LAB_RUN/agent; SSH_AUTH_SOCK=$LAB_RUN/agent ssh-add $LAB_RUN/id"


def known(line):
    return f'echo "{line}" > $LAB_RUN/own'


CASES = {
    "include": (
        "echo '" + KEY.replace("$LAB_RUN", "'$LAB_RUN'") + "' > $LAB_RUN/more",
        ["Include $LAB_RUN/more", HOSTS],
        None,
    ),
    "agent": (AGENT, ["IdentityAgent $LAB_RUN/agent", "IdentityFile none", HOSTS], None),
    "jumps": ("", ["ProxyJump hop,hop", KEY, HOSTS], None),
    "proxy command": ("", ["ProxyCommand ssh -F $LAB_RUN/config -W %h:%p hop", KEY, HOSTS], None),
    "hashed": ("cp $LAB_RUN/known_hosts $LAB_RUN/own; ssh-keygen -Hf $LAB_RUN/own", [KEY, OWN_HOSTS], None),
    "wildcard, other key": (known("[127.0.*]:* $(cat $LAB_RUN/second_hostkey.pub)"), [KEY, OWN_HOSTS], None),
    "alias": (known("pi $(cat $LAB_RUN/hostkey.pub)"), ["HostKeyAlias pi", KEY, OWN_HOSTS], None),
    "authority": (known("@cert-authority * $(cat $LAB_RUN/authority.pub)"), [KEY, OWN_HOSTS], None),
    "accept new": ("", ["StrictHostKeyChecking accept-new", KEY, OWN_HOSTS], None),
    "other authority": (known("@cert-authority * $(cat $LAB_RUN/id.pub)"), [KEY, OWN_HOSTS], "is not known"),
    "other principal": (
        known("@cert-authority * $(cat $LAB_RUN/authority.pub)"),
        ["HostKeyAlias pi", KEY, OWN_HOSTS],
        "is not known",
    ),
    "unknown host": ("", [KEY, OWN_HOSTS], "is not known. Run `ssh"),
    "changed key": (
        known("* $(cat $LAB_RUN/id.pub)"),
        ["StrictHostKeyChecking accept-new", KEY, OWN_HOSTS],
        "has changed",
    ),
    "revoked": (known("@revoked * $(cat $LAB_RUN/hostkey.pub)"), [KEY, f"{HOSTS} $LAB_RUN/own"], "revoked"),
    "wrong key": ("", ["IdentityFile $LAB_RUN/authority", HOSTS], "it refused host"),
    "identities only": (
        AGENT,
        ["IdentityAgent $LAB_RUN/agent", "IdentitiesOnly yes", "IdentityFile $LAB_RUN/authority", HOSTS],
        "it refused host",
    ),
    "dead jump": ("", ["ProxyJump 127.0.0.1:9", KEY, HOSTS], "Connection refused"),
}


def configure(project, lab, lines, **settings):
    common = ["HostName 127.0.0.1", "Port 2223", "User host", "IdentityAgent none"]
    config = "\n".join(["Host Pi", *lines, *common, "Host hop", KEY, HOSTS, *common])
    lab.sh(f'echo "{config}" > $LAB_RUN/config')
    device = {"url": "ssh://Pi", "ssh_config": str(lab.run_folder / "config"), **settings}
    project.manifest(steps={"a": {"run": "true"}}, devices={"pi": device})


def problem(project):
    (device,) = project.cli("devices", "net.yaml", "--json")["devices"]
    assert bool(device["facts"]) != bool(device["problem"])
    return device["problem"]


@pytest.mark.parametrize("case", CASES)
def test_edgepipe_gets_in_where_openssh_does(project, lab, case):
    prepare, lines, refusal = CASES[case]
    lab.sh(prepare)
    configure(project, lab, lines)
    found = problem(project)
    assert (refusal in found) if refusal else found is None
    ssh = ["ssh", "-F", lab.run_folder / "config", "-o", "BatchMode=yes", "Pi", "true"]
    assert (subprocess.run([*lab.prefix, *ssh], check=False).returncode == 0) == (refusal is None)


def test_a_password_comes_from_the_environment_and_is_never_shown(project, lab):
    configure(project, lab, ["IdentityFile none", HOSTS], password="${PI_PASSWORD}")
    project.env["PI_PASSWORD"] = "lab password"
    assert problem(project) is None
    project.env["PI_PASSWORD"] = "wrong password"
    assert "and the password" in problem(project)
    assert "wrong password" not in problem(project)
    for setting in ("password=hunter2", "url=ssh://me:hunter2@pi"):
        assert "hunter2" not in project.cli("devices", "net.yaml", "--set", f"devices.pi.{setting}", status=2).stderr

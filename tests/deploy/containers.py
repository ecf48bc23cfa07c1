"""Runs the real binaries as a rendered container would, changing only addresses and paths."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import (
    KAFKA,
    KAFKA_SASL,
    PROGRAMS,
    TOKEN,
    Object,
    Process,
    background,
    lab,
    new_folder,
    pods,
    run,
)

NODE = "node-1"
AUTHORIZED = ("--header", f"Authorization: Bearer {TOKEN}")
_LOG_LINE = "I0302 09:00:00.000000       1 server.go:1] started"
_hosts = (f"127.0.1.{number}" for number in itertools.count(1))


def new_host() -> str:
    return next(_hosts)


def localize(text: str, host: str, paths: Mapping[str, Path]) -> str:
    """Services keep their ports, on 127.0.0.1. Only the paths that are mounted exist."""
    text = text.replace("0.0.0.0", host)
    text = re.sub(r"\bkafka:1?9092", KAFKA, text).replace("kafka:9094", KAFKA_SASL)
    text = re.sub(r"//(alertmanager(-\d)?|otel-collector):", "//127.0.0.1:", text)

    def mounted(match: re.Match[str]) -> str:
        for inside, outside in paths.items():
            if Path(match[0]).is_relative_to(inside):
                return str(outside / Path(match[0]).relative_to(inside))
        raise AssertionError(f"no volume provides {match[0]}")

    return re.sub(r"(?:^|(?<=[=:]))/[^/\s]\S*", mounted, text)


@dataclass
class Container:
    process: Process
    host: str
    url: str

    def wait_for_route(self, route: str) -> None:
        self.process.wait_for(route, lambda: lab().http(self.url + route)[0] == 200)

    def sql(self, query: str) -> list[Object]:
        post = ("--header", "Content-Type: application/sql", "--data-binary", query)
        status, body = lab().http(f"{self.url}/api/v1/sql", *AUTHORIZED, *post)
        if status != 200:
            raise AssertionError(f"{query}: {status} {body}")
        rows: list[Object] = json.loads(body)
        return rows


def _secrets() -> dict[str, dict[str, str]]:
    """What docs/deploy.md tells an operator to create."""
    kafka = lab().kafka
    return {
        "mountwatch-token": {"token": TOKEN},
        "settings": {"MOUNTWATCH_KEEP_RECORDS": "7d"},
        "tls": {
            "tls.crt": (kafka / "server.crt").read_text(),
            "tls.key": (kafka / "server.key").read_text(),
        },
        "kafka": {
            "properties": "security.protocol=SASL_SSL\n"
            "sasl.mechanism=SCRAM-SHA-512\n"
            "sasl.username=mountwatch\n"
            "ssl.ca.location=/etc/mountwatch/kafka/ca.crt\n",
            "password": (kafka / "password").read_text(),
            "ca.crt": (kafka / "ca.crt").read_text(),
        },
    }


def _node_files() -> Path:
    """The root folder of a node with a journal, a kubelet log and a CSI sidecar's log."""
    root = new_folder()
    files = {
        "etc/machine-id": "0" * 31 + "1",
        "var/log/kubelet.log": _LOG_LINE,
        "var/log/pods/kube-system_ebs-csi-node-x_1/ebs-plugin/0.log": (
            f"2026-03-02T09:00:00.000000000Z stderr F {_LOG_LINE}"
        ),
    }
    for name, line in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(line + "\n")
    shutil.copy("/usr/share/zoneinfo/UTC", root / "etc/localtime")
    (root / "run/log/journal").mkdir(parents=True)
    entry = (
        "__REALTIME_TIMESTAMP=1772442000000000\n__MONOTONIC_TIMESTAMP=1\n"
        f"_BOOT_ID={'1' * 32}\n_SYSTEMD_UNIT=kubelet.service\nMESSAGE={_LOG_LINE}\n\n"
    )
    output = f"--output={root}/run/log/journal/system.journal"
    run("systemd-journal-remote", output, "-", stdin=entry)
    return root


def _volume(volume: Object) -> Path:
    if volume.get("hostPath", {}).get("type") in ("File", "Directory"):
        path: str = volume["hostPath"]["path"]
        return (_node_files() / path.lstrip("/")).resolve(strict=True)
    folder = new_folder()
    if "secret" in volume:
        for key, value in _secrets()[volume["secret"]["secretName"]].items():
            (folder / key).write_text(value)
    return folder


def _environment(container: Object, pod: str) -> dict[str, str]:
    env: dict[str, str] = {}
    for source in container.get("envFrom", []):
        env |= _secrets()[source["secretRef"]["name"]]
    fields = {"spec.nodeName": NODE, "metadata.name": pod}
    for variable in container.get("env", []):
        match variable:
            case {"valueFrom": {"fieldRef": {"fieldPath": field}}}:
                value = fields[field]
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                value = _secrets()[name][key]
            case _:
                value = re.sub(r"\$\((\w+)\)", lambda it: env[it[1]], variable["value"])
        env[variable["name"]] = value
    return env


@contextmanager
def _start(workload: Object, bucket: Path) -> Iterator[Container]:
    pod, metadata = workload["spec"]["template"]["spec"], workload["metadata"]
    (container,) = pod["containers"]
    claims = [it["metadata"] for it in workload["spec"].get("volumeClaimTemplates", [])]
    volumes = {it["name"]: _volume(it) for it in (pod["volumes"] or []) + claims}
    paths = {it["mountPath"]: volumes[it["name"]] for it in container["volumeMounts"]}
    host = new_host()
    args = [
        re.sub(r"^--store=\w+://.*", f"--store={bucket}", localize(it, host, paths))
        for it in container["args"]
    ]
    env = {
        name: localize(value, host, paths)
        for name, value in _environment(container, metadata["name"]).items()
    }
    if "/run/log" in paths:
        # In a container, this is where journalctl looks of its own accord.
        env["MOUNTWATCH_JOURNAL_DIR"] = str(paths["/run/log"] / "journal")
    if pod["automountServiceAccountToken"]:
        account = pod["serviceAccountName"]
        env["KUBECONFIG"] = str(lab().kubeconfig(metadata["namespace"], account))
    probe = container["readinessProbe"]["httpGet"]
    port = {it["name"]: it["containerPort"] for it in container["ports"]}[probe["port"]]
    (program,) = container["command"]
    with background(*lab().enter, PROGRAMS[program], *args, env=env) as process:
        started = Container(process, host, f"{probe['scheme'].lower()}://{host}:{port}")
        for kind in ("startupProbe", "livenessProbe"):
            started.wait_for_route(container[kind]["httpGet"]["path"])
        yield started


@contextmanager
def running(objects: list[Object]) -> Iterator[dict[str, Container]]:
    """One pod of each workload, once all pass their probes. A folder stands in for the bucket."""
    bucket, workloads = new_folder(), pods(objects)
    with ExitStack() as stack:
        started = {
            name: stack.enter_context(_start(it, bucket))
            for name, it in workloads.items()
        }
        for name, workload in workloads.items():
            (container,) = workload["spec"]["template"]["spec"]["containers"]
            started[name].wait_for_route(container["readinessProbe"]["httpGet"]["path"])
        yield started

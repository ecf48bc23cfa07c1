"""A kubelet's log, and a single paste, to episodes."""

import itertools
import sys
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from measure import (
    MOUNTWATCH,
    PEERS,
    TOOLS,
    check_equal,
    command,
    ours,
    peer,
    print_header,
    print_row,
)

TRIES = 14
NOISE = [
    'kubelet.go:2530] "SyncLoop (PLEG): event for pod" pod="shop/web-{n}" event={{"ID":"{uid}","Type":"ContainerStarted"}}',
    'prober.go:116] "Probe succeeded" probeType="Readiness" pod="shop/web-{n}" podUID="{uid}" containerName="web"',
    'status_manager.go:890] "Status for pod updated successfully" pod="shop/web-{n}" statusVersion={n} status={status}',
    'reflector.go:436] "Caches populated" type="*v1.ConfigMap" reflector="object-\\"shop\\"/\\"settings-{n}\\""',
    'pod_workers.go:1324] "Error syncing pod, skipping" err="back-off 5m0s restarting failed container=web" podUID="{uid}"',
]
STATUS = (
    '{"phase":"Running","conditions":['
    + ",".join(['{"type":"Ready","status":"True","lastProbeTime":null}'] * 14)
    + "]}"
)
FAILURE = (
    "E0302 09:{minute:02}:{second:02}.000001     812 nestedpendingoperations.go:348] "
    'Operation for "{{volumeName:kubernetes.io/secret/{uid}-tls podName:{uid} nodeName:}}" failed. '
    "No retries permitted until 2026-03-02 09:{minute:02}:{second:02}.500001 +0000 UTC m=+18.83 (durationBeforeRetry 500ms). "
    'Error: MountVolume.SetUp failed for volume "tls" (UniqueName: "kubernetes.io/secret/{uid}-tls") '
    'pod "app-{pod}" (UID: "{uid}") : secret "web-tls" not found\n'
)
ABOUT = r'for volume \"{name}\" (UniqueName: \"{unique}\") pod \"web-{pod}\" (UID: \"{uid}\") " pod="team-{team}/web-{pod}"'
ROUTINE = [
    f'reconciler_common.go:251] "operationExecutor.VerifyControllerAttachedVolume started {ABOUT}',
    f'reconciler_common.go:224] "operationExecutor.MountVolume started {ABOUT}',
    f'operation_generator.go:614] "MountVolume.SetUp succeeded {ABOUT}',
    (
        'operation_generator.go:781] UnmountVolume.TearDown succeeded for volume "{unique}" (OuterVolumeSpecName: "{name}") '
        'pod "{uid}" (UID: "{uid}"). InnerVolumeSpecName "{name}". PluginName "kubernetes.io/csi", VolumeGIDValue ""'
    ),
    r'reconciler_common.go:299] "Volume detached for volume \"{name}\" (UniqueName: \"{unique}\") on node \"node-1\" DevicePath \"\""',
]
PASTE = """\
Name:         web-0
Namespace:    shop
Node:         node-1/10.0.0.1
Status:       Pending
Events:
  Type     Reason       Age                 From     Message
  ----     ------       ----                ----     -------
  Warning  FailedMount  2m (x14 over 20m)   kubelet  MountVolume.SetUp failed for volume "tls" : secret "web-tls" not found
"""


def noise(count: int) -> list[str]:
    lines = zip(range(count), itertools.cycle(NOISE))
    return [
        f"I0302 09:00:00.{n:06}     812 {it.format(n=n, uid=uuid.UUID(int=n**15), status=STATUS)}\n" for n, it in lines
    ]


def routine(pod: int) -> list[str]:
    """What the kubelet says of a healthy pod's volumes, from its start to its end."""
    uid = uuid.uuid5(uuid.NAMESPACE_URL, str(pod))
    volumes = [
        ("config", f"kubernetes.io/configmap/{uid}-config"),
        (f"kube-api-access-{uid.hex[:5]}", f"kubernetes.io/projected/{uid}-kube-api-access-{uid.hex[:5]}"),
        (f"pvc-{uuid.uuid5(uid, 'claim')}", f"kubernetes.io/csi/ebs.csi.aws.com^vol-{uid.hex[:17]}"),
    ]
    steps = itertools.product(ROUTINE, volumes)
    return [
        f"I0302 09:{index // 3:02}:{pod % 60:02}.{pod % 999_000 + index:06}     812 "
        f"{step.format(name=name, unique=unique, uid=uid, pod=pod, team=pod % 200)}\n"
        for index, (step, (name, unique)) in enumerate(steps)
    ]


def generated(folder: Path, size: int, is_realistic: bool) -> Path:
    """One line in twenty is a failed mount, 14 to a pod. A realistic log has three healthy pods for each of those."""
    healthy = 3 * is_realistic
    filler = noise(19 * TRIES - healthy * len(routine(0)))
    fillers = ["".join(filler[index::TRIES]) for index in range(TRIES)]
    path = folder / ("realistic.log" if is_realistic else "failures.log")
    with path.open("w") as log:
        for pod in itertools.count():
            uid = uuid.uuid5(uuid.NAMESPACE_DNS, str(pod))
            others = [line for lines in zip(*(routine(3 * pod + it) for it in range(healthy)), strict=True) for line in lines]
            for index, between in enumerate(fillers):
                own = "".join(others[index * len(others) // TRIES : (index + 1) * len(others) // TRIES])
                size -= log.write(FAILURE.format(minute=index, second=pod % 60, uid=uid, pod=pod) + between + own)
            if size <= 0:
                break
    return path


def compare(logs: Iterable[Path]) -> None:
    print_header("Log", "MB", "mountwatch, s", "ripgrep, s", "ClickHouse, s", "DuckDB, s", "mountwatch, MiB")
    for log in logs:
        runs = 5 if log.stat().st_size < 10**9 else 2
        own = ours(
            "sql",
            "SELECT pod, volume, cause, failures, started_at, last_seen_at FROM episodes WHERE failures > 0",
            "--input",
            log,
            runs=runs,
        )
        grep = command([TOOLS / "bin/rg", "-c", "-i", "volume|mount|attach", log], runs)
        year = str(own.rows[0]["started_at"])[:4]
        others = [peer(engine, "log", runs, path=log, year=year) for engine in PEERS]
        for other in others:
            check_equal(str(log), own, other)
        print_row([log.stem, log.stat().st_size // 10**6, own.seconds, grep.seconds, *(it.seconds for it in others), own.mib])


def retries(folder: Path, messages: int) -> None:
    """One pod's tries, each logged as begun and as failed, with a request id of its own."""
    path, uid = folder / "retries.log", uuid.UUID(int=1)
    about = f'for volume "pvc-{uid}" (UniqueName: "kubernetes.io/csi/ebs.csi.aws.com^vol-1") pod "db-0" (UID: "{uid}")'
    with path.open("w") as log:
        for index in range(messages // 2):
            time = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(seconds=2 * index)
            log.write(
                f"I{time:%m%d %T.%f}     812 reconciler_common.go:224] operationExecutor.MountVolume started {about}\n"
                f'E{time:%m%d %T.%f}     812 nestedpendingoperations.go:348] Operation for "{{podName: nodeName:}}" failed. '
                f"No retries permitted until {time:%F %T %z} UTC m=+18.83 (durationBeforeRetry 2m2s). "
                f"Error: MountVolume.MountDevice failed {about} : rpc error: code = Internal desc = "
                f"api error RequestLimitExceeded, request id: {uuid.uuid5(uid, str(index))}\n"
            )
    report = command([MOUNTWATCH, "report", path], runs=2)
    rows = ours("sql", "SELECT count(cause) AS tries, count(message) AS rows FROM observations", "--input", path, runs=2)
    if f"{messages // 2} tries" not in report.output or rows.rows != [{"tries": messages // 2, "rows": messages}]:
        sys.exit(f"messages were lost: {rows.rows}\n{report.output}")
    print_header(f"{messages:,} messages about one pod", "s", "MiB")
    print_row(["A report", report.seconds, report.mib])
    print_row(["SQL on its observations", rows.seconds, rows.mib])


def paste(folder: Path) -> None:
    path = folder / "paste.txt"
    path.write_text(PASTE)
    steps: dict[str, list[str | Path]] = {
        "Start and exit": ["--version"],
        "Read, fold and one plain query": ["sql", "SELECT count(*) FROM stored_episodes", "--input", path],
        "The whole report": ["report", path],
    }
    print_header("One paste", "ms")
    for name, arguments in steps.items():
        print_row([name, 1000 * command([MOUNTWATCH, *arguments], runs=20).seconds])

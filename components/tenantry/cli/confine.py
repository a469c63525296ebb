"""`tenantry confine`: turns an operator's install manifest into a per-namespace definition."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tenantry.checks.definition import try_definition
from tenantry.cli import options
from tenantry.errors import BadInput, Place, Problem, Refusal
from tenantry.fleet.definition_files import DefinitionFile
from tenantry.fleet.manifests import read_object_nodes, to_objects
from tenantry.fleet.yaml_in import shown
from tenantry.objects.custom import CustomSchemas
from tenantry.objects.kinds import dig
from tenantry.objects.manifests import cleaned
from tenantry.objects.model import Body, Key, KubeObject, compact, key_of
from tenantry.operators.catalog import check_operator_name
from tenantry.operators.confine.edits import Edit, with_edits, without_additions
from tenantry.operators.confine.manifest import Confined
from tenantry.operators.confine.verdict import verdict_on, wanted_reads
from tenantry.report.confine import ConfineResult, print_json, print_text
from tenantry.spec.base import problems_of
from tenantry.spec.definition import ConfinedWith, label_selector
from tenantry.spec.shapes import check_shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("manifests", type=Path, nargs="+", metavar="MANIFEST", help="files or folders, CRDs too")
    add("--name", help="the operator's key in tenants' files (default: the first file's name)")
    add(
        "--watch-flag",
        metavar="FLAG",
        help="the controller's flag for the namespace to watch, such as --namespace",
    )
    add(
        "--watch-env",
        metavar="NAME",
        help="its environment variable for that namespace, such as WATCH_NAMESPACE",
    )
    add(
        "--container",
        action="append",
        default=[],
        metavar="NAME",
        help="a container that gets the flag or variable; repeatable "
        "(default: each controller's main container)",
    )
    add(
        "--release",
        default="",
        metavar="VERSION",
        help="the operator's version, recorded on its CRDs",
    )
    add(
        "--allow-reads",
        metavar="REASON",
        help="let it read the harmless cluster-scoped kinds that it asks for, such as Nodes",
    )
    add(
        "--api-pods",
        action="append",
        default=[],
        metavar="LABELS",
        help="let pods with these labels reach the API server, as in app=db,role; repeatable",
    )
    add("--force", action="store_true", help="update an existing definition, and keep its edits")
    add(
        "--previous",
        type=Path,
        action="append",
        default=[],
        metavar="MANIFEST",
        help="with --force, the manifest that the definition was made from, if .confined/ has "
        "no record of it; repeatable",
    )
    options.add_format(parser)
    _accept_dashed_value(parser, "--watch-flag")


def _accept_dashed_value(parser: argparse.ArgumentParser, option: str) -> None:
    """Lets an option's value start with dashes, as in `--watch-flag --namespace`."""
    parse = parser.parse_known_args

    def joined(args: Sequence[str], namespace: Any = None) -> Any:
        """Parses the arguments, with the option and its value first joined as `option=value`."""
        words = list(args)
        if option in words[:-1]:
            at = words.index(option)
            words[at : at + 2] = ["=".join(words[at : at + 2])]
        return parse(words, namespace)

    parser.parse_known_args = joined  # type: ignore[assignment]


def run(args: argparse.Namespace) -> int:
    """Writes an operator's definition from install manifests. Exits 1 if it will not work."""
    given = _watch_options(args)
    _check_declarations(args)
    bodies = _read_manifests(args.manifests)
    name = _operator_name(args)
    file = DefinitionFile(args.stacks, name)
    if file.path.exists() and not args.force:
        raise Refusal(f"{shown(file.path)} exists; pass --force to update it, or another --name")
    edited = file.edited()
    if args.previous and edited is None:
        raise BadInput(f"--previous: there is no {shown(file.path)} to update; check --name")
    watch = given or ConfinedWith.model_validate(dig(edited, "confinedWith") or {})
    confined = Confined(name, bodies, watch)
    untouched = confined.definition(args.release)
    definition, edits = untouched, list[Edit]()
    if edited is not None:
        written = _last_written(args, file, confined)
        definition, edits = with_edits(written, edited, untouched)
        _refuse_homeless(edits, shown(file.path), is_exact=written is not None)
    definition = definition | _declarations(args, definition, confined)

    operator = file.operator_for(definition)
    needs = try_definition(operator)
    unconfined = [*confined.notes.entries, *needs.notes]
    file.write(definition | compact(unconfined=unconfined), untouched)
    verdict = verdict_on(confined, operator.definition, needs.refusals)
    result = ConfineResult(
        name,
        shown(file.path),
        operator.definition,
        confined.watching,
        unconfined,
        edits,
        needs,
        verdict,
    )
    (print_json if args.format == "json" else print_text)(result)
    return 1 if verdict.blockers else 0


def _last_written(args: argparse.Namespace, file: DefinitionFile, new: Confined) -> Body | None:
    """Returns the definition before any edit: made again from `--previous`, or as recorded."""
    if not args.previous:
        return file.recorded()
    previous = Confined(new.name, _read_manifests(args.previous), new.watch)
    return without_additions(previous.definition(""), new.name)


def _refuse_homeless(edits: Sequence[Edit], file: str, is_exact: bool) -> None:
    """Stops if an edit is in an object or container that the new release does not have."""
    if paths := [edit.path for edit in edits if edit.state == "homeless"]:
        remedy = "Take those out of the file, run this again, and put back what you still need."
        raise Refusal(
            f"nothing was written, as this release lacks what {file} "
            + ("has edits in:" if is_exact else "runs, and you may have added or edited:"),
            *(f"  {path}" for path in paths),
            remedy if is_exact else "Pass --previous with the manifest that it was made from.",
        )


def _check_declarations(args: argparse.Namespace) -> None:
    """Validates the flags that give the operator more than a tenant has."""
    if args.allow_reads is not None and not args.allow_reads.strip():
        raise BadInput("--allow-reads: say why it needs them, as `tenantry check` shows the reason")
    for labels in args.api_pods:
        try:
            label_selector(labels)
        except ValueError as error:
            raise BadInput(f"--api-pods: {error}") from None


def _declarations(args: argparse.Namespace, definition: Body, confined: Confined) -> Body:
    """Returns `clusterReads` and `apiServerPods`, with what the flags add to the definition's."""
    reads = definition.get("clusterReads")
    if args.allow_reads and (wanted := wanted_reads(confined)):
        resources = dict.fromkeys([*(dig(reads, "resources") or ()), *wanted])
        reads = {"resources": list(resources), "reason": args.allow_reads}
    pods = dict.fromkeys([*definition.get("apiServerPods", ()), *args.api_pods])
    return compact(clusterReads=reads, apiServerPods=list(pods))


def _operator_name(args: argparse.Namespace) -> str:
    """The operator's key: `--name`, or else one made from the first file's name."""
    stem = re.sub(r"[^a-z0-9]+", "-", args.manifests[0].resolve().stem.lower()).strip("-")
    try:
        return check_operator_name(stem if args.name is None else args.name)
    except ValueError as error:
        raise BadInput(f"--name: {error}") from None


def _watch_options(args: argparse.Namespace) -> ConfinedWith | None:
    """Validates the flags that say how the operator is told its namespace, if any is given."""
    flag, variable = args.watch_flag, args.watch_env
    if flag is not None and not re.fullmatch(r"-{0,2}\w[-\w.]*", flag, re.ASCII):
        raise BadInput("--watch-flag: give the flag with no value, as in --namespace")
    if variable is not None and not re.fullmatch(r"[A-Za-z_][-\w.]*", variable, re.ASCII):
        raise BadInput("--watch-env: give the name with no value, as in WATCH_NAMESPACE")
    if not all(name.strip() for name in args.container):
        raise BadInput("--container: give a container's name")
    if args.container and not (flag or variable):
        raise BadInput("--container says where --watch-flag or --watch-env goes; give one of them")
    if flag and not flag.startswith("-"):
        flag = f"--{flag}"
    watch = ConfinedWith(watch_flag=flag, watch_env=variable, containers=args.container)
    return watch if flag or variable else None


def _read_manifests(paths: Sequence[Path]) -> list[Body]:
    """Reads the objects in the files, each once, or raises BadInput with every fault."""
    if any(path.parts[:1] in (("http:",), ("https:",)) for path in paths):
        raise BadInput("confine downloads nothing; save the manifest, and give its path")
    nodes = read_object_nodes(*paths)
    found: dict[Key, tuple[Body, Place]] = {}
    problems: list[Problem] = []
    for node, (written, place) in zip(nodes, to_objects(nodes), strict=True):
        faults: list[Problem] = []
        try:
            # The API server's further rules wait for `check`, as confining mends some breaches.
            body = cleaned(check_shape(written), faults, rules={})
        except ValidationError as error:
            faults += problems_of(error)
        else:
            # A release's CRDs often come both in its manifest and on their own.
            same, first = found.setdefault(key_of(body), (body, place))
            if same != body:
                faults.append(Problem(f"{key_of(body)} differs from the one at {first}; keep one"))
        problems += node.locate(faults)
    objects = [KubeObject(body, (index,)) for index, (body, _) in enumerate(found.values())]
    schemas, places = CustomSchemas(objects), [place for _, place in found.values()]
    objects = [schemas.resolved(obj) for obj in objects]
    problems += (Problem(p.message, place=places[int(p.path[0])]) for p in schemas.problems)
    if problems:
        raise BadInput(problems)
    return [obj.body for obj in objects]

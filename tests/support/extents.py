"""Holds a deploy that Pulumi ran in part, or not at all, to what a full one does."""

from tests.support.crashes import UP

# Pulumi takes these options from the program at each run, and stores those of the last one.
_GIVEN_ANEW = ("ignoreChanges", "replaceOnChanges", "resourceHooks")
# The rest depend on the way there.
_NOT_COMPARED = (*_GIVEN_ANEW, "aliases", "sourcePosition", "stackTrace")


def deploy(project, *flags):
    """Runs `tenantry up`, and gives the JSON of the one stack with the exit code."""
    result = project.run(*UP["tenantry"], *flags, check=False)
    assert "Traceback" not in result.output and "s3cret" not in result.output, result.output
    (stack,) = result.json()["clusters"][0]["stacks"]
    return stack | {"exit": result.returncode}


def _state(project):
    """The decrypted state by URN, with the stack's outputs and without the record."""
    export = project.pulumi("stack", "export", "--show-secrets", "--stack=dev").json()
    resources = {}
    for each in export["deployment"]["resources"]:
        each.get("outputs", {}).pop("record", None)
        each["dependencies"] = sorted(each.get("dependencies", ()))
        for urns in each.get("propertyDependencies", {}).values():
            urns.sort()
        resources[each["urn"]] = {k: v for k, v in each.items() if k not in _NOT_COMPARED}
    return resources


def assert_a_full_run_agrees(project, earlier):
    """A full run after the `earlier` one has no step to take, and ends with the same state."""
    before = _state(project)
    full = deploy(project, "--full")
    assert full["run"] == "full"
    assert not any(count for verb, count in full["counts"].items() if verb != "unchanged"), full
    counts = earlier["counts"]
    assert full["counts"]["unchanged"] == sum(counts.values()) - counts["deleted"] - counts["kept"]
    same = (
        "exit",
        "held",
        "error",
        "orphans",
        *(("warnings", "notes") if earlier["run"] == "none" else ()),
    )
    assert {key: full[key] for key in same} == {key: earlier[key] for key in same}
    after = _state(project)
    differences = {
        (urn, key): (before.get(urn, {}).get(key), after.get(urn, {}).get(key))
        for urn in {*before, *after}
        for key in {*before.get(urn, ()), *after.get(urn, ())}
        if before.get(urn, {}).get(key) != after.get(urn, {}).get(key)
    }
    assert not differences, differences

"""Validates events against OpenLineage's JSON Schemas, which are read from the folder in $XRAY_TEST_SCHEMAS."""

import json
import os
from functools import cache
from importlib.resources import files
from pathlib import Path

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

# The client writes a later version of these than the folder may hold. Later versions only add optional fields.
_CHECKED_AS = {"dataQualityAssertions": "DataQualityAssertionsDatasetFacet"}


@cache
def load_schemas():
    folder = Path(os.environ.get("XRAY_TEST_SCHEMAS", ""))
    if not (folder / "OpenLineage.json").is_file():
        return None
    paths = [*folder.rglob("*.json"), files("provenance") / "_openlineage" / "XrayDiagnosisRunFacet.json"]
    return {schema["$id"]: schema for schema in (json.loads(path.read_text()) for path in paths)}


def validate(event):
    """The event's schema accepts any facet, so each facet is also validated against its own."""
    if (schemas := load_schemas()) is None:
        return event  # one test says so aloud
    registry = Registry().with_resources((url, Resource.from_contents(schema)) for url, schema in schemas.items())

    def check(value, url):
        formats = Draft202012Validator.FORMAT_CHECKER
        Draft202012Validator({"$ref": url}, registry=registry, format_checker=formats).validate(value)

    check(event, event["schemaURL"])
    for holder in (event["run"], event["job"], *event.get("inputs", ()), *event.get("outputs", ())):
        for group in ("facets", "inputFacets", "outputFacets"):
            for key, facet in holder.get(group, {}).items():
                url = facet["_schemaURL"]
                if url.partition("#")[0] in schemas:
                    check(facet, url)
                elif name := _CHECKED_AS.get(key):
                    check(facet, next(f"{each}#/$defs/{name}" for each in schemas if each.endswith(f"/{name}.json")))
                else:
                    assert not facet["_producer"].startswith("urn:pipeline-xray"), f"no schema for {url}"
    return event

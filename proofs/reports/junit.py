"""A report as JUnit XML, in the dialect that pytest writes and CI services read."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from scellis.proofs.reports.reporting import Report, describe_device

_TAGS = {"failed": "failure", "interrupted": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(report: Report) -> bytes:
    outcomes = Counter(each.outcome for each in report.results)
    root = Element("testsuites")
    suite = SubElement(
        root,
        "testsuite",
        name="scellis",
        tests=str(len(report.results)),
        failures=str(outcomes["failed"]),
        errors=str(outcomes["interrupted"]),
        skipped=str(outcomes["skipped"]),
    )
    if report.device:
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="device", value=describe_device(report.device))
    for result in report.results:
        owner = result.obligation.subject or result.obligation.op
        case = SubElement(suite, "testcase", classname=owner, name=result.name)
        if result.failure and (tag := _TAGS.get(result.outcome)):
            verdict = SubElement(case, tag, type=result.failure.cause, message=str(result.failure))
            verdict.text = "\n".join(result.details)
    indent(root)
    text = _NOT_XML.sub("\ufffd", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()

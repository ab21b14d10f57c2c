"""`modgate scan` turns the garbage collector off, and collects only the youngest generation after each plugin."""

import gc

from scanner import limits
from scanner.module.syntax.nodes import NO_KIDS
from scanner.scan import scan
from tests.scanner.generated_mods import generated_mod
from tests.scanner.plugins import hook, mod, plugin, skill, tree


def samples():
    odd = [plugin({"a/" * (limits.NESTING + 1) + "b": ""}), plugin(mod("if (")), plugin(hook("make") | skill()), {}]
    return [*odd, *(tree(generated_mod(seed, is_faulty=seed % 3 == 0)) for seed in range(30))]


def test_a_report_does_not_depend_on_the_plugins_scanned_before():
    assert list(map(scan, samples())) == list(map(scan, samples()[::-1]))[::-1]
    assert NO_KIDS == []


def test_collecting_the_youngest_generation_frees_all_that_a_scan_used():
    plugins = samples()
    list(map(scan, plugins))  # the first scan's imports leave garbage of their own
    gc.collect()
    gc.disable()
    try:
        for files in plugins:
            scan(files)
            gc.collect(0)
        assert gc.collect() == 0
    finally:
        gc.enable()

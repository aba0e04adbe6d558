import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

import irlbench
from irlbench import Arms, Instance

# One size for most tests, so that they share one compiled kernel.
SMALL = ("d=3", "n_arms=40", "demonstrator.phases=3", "replays=2")
# What `assert_alike` allows the exact sampler, and an approximate method.
EXACT, APPROXIMATE = (0.15, 0.1, 0.1), (0.25, 0.15, 0.15)
CHEAP = (*SMALL, "estimator=lp", "compare=[paper]")
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def small_run(name="l2", trial=0, **settings):
    instance = irlbench.make_instance(name, d=3, n_arms=40, trial=trial)
    return irlbench.demonstrate(instance, trial=trial, **{"phases": 3} | settings)


def run_on(vectors, theta, *demonstrator, **settings):
    instance = Instance(Arms(np.array(vectors, dtype=float)), np.array(theta, dtype=float))
    return irlbench.demonstrate(instance, *demonstrator, **settings)


def moment_errors(chains, reference):
    """The gaps in mean and in spread between chains and independent draws, in standard errors."""
    import arviz

    gaps = []
    for power in (1, 2):
        ours, theirs = ((draws - reference.mean(axis=0)) ** power for draws in (chains, reference))
        for feature in range(reference.shape[1]):
            x, y = ours[..., feature], theirs[:, feature]
            variance = x.var() / float(arviz.ess(x, method="mean")) + y.var() / len(y)
            gaps.append(abs(x.mean() - y.mean()) / np.sqrt(variance))
    return np.array(gaps)


def assert_alike(draws, reference, shift, spread, correlation):
    """Means within `shift` standard deviations, spreads within a share, and correlations within a gap."""
    draws, sd = np.reshape(draws, (-1, reference.shape[1])), reference.std(axis=0)
    gaps = {
        "shift": (abs(draws.mean(axis=0) - reference.mean(axis=0)) / sd).max(),
        "spread": abs(draws.std(axis=0) / sd - 1).max(),
        "correlation": abs(np.corrcoef(draws.T) - np.corrcoef(reference.T)).max(),
    }
    print(gaps)
    limits = {"shift": shift, "spread": spread, "correlation": correlation}
    assert not [name for name in gaps if gaps[name] > limits[name]], gaps


def run_python(*words, **options):
    """Run Python in a fresh process, which must succeed, and return what it printed."""
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, (words, done.stdout[-2000:], done.stderr[-3000:])
    return done.stdout


def run_command(words):
    """As a user would, with nothing imported beforehand."""
    return run_python("-m", "irlbench", *words)


def run_examples(text, run=run_command):
    """Run a page's blocks in order, in the working folder, and return the names that they made."""
    names, blocks = {}, BLOCK.findall(text)
    assert blocks
    for file, language, code in blocks:
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(code)
            importlib.invalidate_caches()
        elif language == "python":
            exec(code, names)
        elif language == "bash":
            for line in code.splitlines():
                run(shlex.split(line)[3:])
    return names

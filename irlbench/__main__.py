"""`python -m irlbench`"""

from irlbench.cli.process import run_process

if __name__ == "__main__":
    run_process()

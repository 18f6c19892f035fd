# Each target makes its own virtual environment.
PYTHON ?= python3

.PHONY: demo test bench soak clean

demo: .venv-demo/installed
	@.venv-demo/bin/qmon demo $(ARGS)

test: .venv-test/installed
	.venv-test/bin/tox run $(ARGS)

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(NAME) $(ARGS)

soak: .venv-bench/installed
	.venv-bench/bin/python -m tests.soak $(ARGS)

clean:
	rm -rf .venv-demo .venv-test .venv-bench .tox build dist *.egg-info

.venv-demo/installed: PACKAGES = --editable '.[redis,rabbitmq,tui,web]'
.venv-test/installed: PACKAGES = tox
.venv-bench/installed: PACKAGES = --editable '.[all,testing]' --requirement requirements-dev.txt

.venv-%/installed: setup.cfg requirements-dev.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet $(PACKAGES)
	@touch $@

"""A plugin for machines that install nothing: skip a file that needs an absent package."""

import pytest


class SkippingModule(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            absent = error.__cause__
            if not isinstance(absent, ModuleNotFoundError) or absent.name.startswith("drrkhs"):
                raise
            pytest.skip(f"{absent.name} is absent", allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    return SkippingModule.from_parent(parent, path=module_path)

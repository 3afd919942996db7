from tests.support.input_files import folder

__all__ = ["folder"]

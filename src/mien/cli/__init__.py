"""The command line: parse, call one library function, present. Commands import torch only when they run."""

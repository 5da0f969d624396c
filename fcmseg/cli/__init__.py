"""The command. Its modules import neither NumPy nor numba until there is work to do."""

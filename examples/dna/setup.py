from setuptools import Extension, setup

setup(name="dna", py_modules=[], ext_modules=[Extension("dna", ["dna.c"])])

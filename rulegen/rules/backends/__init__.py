"""One module for each query language: pySigma's backend, with the parts replaced that change a rule's meaning."""

"""The pass manager: running passes, fixpoints, the module hash, pipeline text and plug-ins."""

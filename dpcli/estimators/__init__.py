"""Estimators ask questions and never see data, so a wrong one loses accuracy but cannot leak."""

"""Queries, their verdicts and evidence, and the engines that answer them."""

"""`riverlens serve`: the live page.

One process forecasts and draws (`watching`, `pages`). Another holds the finished pages in memory
and answers requests (`server`), so a refresh slows no page, and its crash leaves the page up to
say so.
"""

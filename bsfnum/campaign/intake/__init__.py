"""From a typed table to the runs that change, and a receipt.

`telling` leads. `columns` reads the table as `rows`, and `pairing` adds values that came beside it.
`matching` finds each row's run, `reconcile` compares the two, and `surprises` looks over the
outcome. Nothing here knows tensors: `campaign.arguments` has read those.
"""

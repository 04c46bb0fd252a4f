"""`review`: the page, served to one user on this machine, with its corrections saved."""

"""Fibrosis classes by justified granulation: a reconstruction of Bernas et al., BMC Med Inform Decis Mak 2015."""

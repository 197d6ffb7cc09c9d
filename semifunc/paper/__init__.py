"""The algorithm and the blocks of Guo, Fan and Zhu as they are printed. No other fit uses them."""

"""The columns of a class's moments.

They are its count, the sums of R, G and B, and the sums of RR, GG, BB, RG, RB and GB. All are whole
numbers, so classes pool and separate exactly.
"""

COUNT, SUMS, PRODUCTS, MOMENTS = 0, 1, 4, 10
ROWS, COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]  # the two channels of each product

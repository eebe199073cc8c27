#include "textflag.h"

// V0 to V23 hold the sums, four to a row. V24 to V27 hold a row of b, and V28 and V29 an element of a.

// NEXT_ROW points next at row i of a, or at the row before if a has no row i.
#define NEXT_ROW(i, previous, next) \
	ADD  R8<<2, previous, next; \
	CMP  $i, R9;                \
	CSEL GT, next, previous, next

// ACCUMULATE adds the next element of a row of a, times the row of b, to that row's sums.
#define ACCUMULATE(row, factor, s0, s1, s2, s3) \
	VLD1R.P 4(row), [factor.S4];      \
	VFMLA   V24.S4, factor.S4, s0.S4; \
	VFMLA   V25.S4, factor.S4, s1.S4; \
	VFMLA   V26.S4, factor.S4, s2.S4; \
	VFMLA   V27.S4, factor.S4, s3.S4

// RELU encodes FMAX Vn.4S, Vn.4S, V24.4S, for which the assembler has no name. It keeps a NaN.
#define RELU(n) WORD $(0x4e20f400 | 24<<16 | (n)<<5 | (n))
#define RELU_ROW(n) RELU(n); RELU(n+1); RELU(n+2); RELU(n+3)

// func tileNEON(c, a, b, start []float32, rows, k, ldc, lda, ldb, ldStart int, relu bool)
TEXT ·tileNEON(SB), NOSPLIT, $0-145
	MOVD   start_base+72(FP), R6
	MOVD   ldStart+136(FP), R7
	LSL    $2, R7
	VLD1.P (R6)(R7), [V0.S4, V1.S4, V2.S4, V3.S4]
	VLD1.P (R6)(R7), [V4.S4, V5.S4, V6.S4, V7.S4]
	VLD1.P (R6)(R7), [V8.S4, V9.S4, V10.S4, V11.S4]
	VLD1.P (R6)(R7), [V12.S4, V13.S4, V14.S4, V15.S4]
	VLD1.P (R6)(R7), [V16.S4, V17.S4, V18.S4, V19.S4]
	VLD1   (R6), [V20.S4, V21.S4, V22.S4, V23.S4]

	MOVD a_base+24(FP), R0
	MOVD lda+120(FP), R8
	MOVD rows+96(FP), R9
	NEXT_ROW(1, R0, R1)
	NEXT_ROW(2, R1, R2)
	NEXT_ROW(3, R2, R3)
	NEXT_ROW(4, R3, R4)
	NEXT_ROW(5, R4, R5)

	MOVD b_base+48(FP), R6
	MOVD ldb+128(FP), R7
	LSL  $2, R7
	MOVD k+104(FP), R8

loop:
	VLD1.P (R6)(R7), [V24.S4, V25.S4, V26.S4, V27.S4]
	ACCUMULATE(R0, V28, V0, V1, V2, V3)
	ACCUMULATE(R1, V29, V4, V5, V6, V7)
	ACCUMULATE(R2, V28, V8, V9, V10, V11)
	ACCUMULATE(R3, V29, V12, V13, V14, V15)
	ACCUMULATE(R4, V28, V16, V17, V18, V19)
	ACCUMULATE(R5, V29, V20, V21, V22, V23)
	SUBS   $1, R8
	BNE    loop

	MOVBU relu+144(FP), R8
	CBZ   R8, store
	VEOR  V24.B16, V24.B16, V24.B16
	RELU_ROW(0)
	RELU_ROW(4)
	RELU_ROW(8)
	RELU_ROW(12)
	RELU_ROW(16)
	RELU_ROW(20)

store:
	MOVD   c_base+0(FP), R6
	MOVD   ldc+112(FP), R7
	LSL    $2, R7
	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], (R6)(R7)
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], (R6)(R7)
	VST1.P [V8.S4, V9.S4, V10.S4, V11.S4], (R6)(R7)
	VST1.P [V12.S4, V13.S4, V14.S4, V15.S4], (R6)(R7)
	VST1.P [V16.S4, V17.S4, V18.S4, V19.S4], (R6)(R7)
	VST1   [V20.S4, V21.S4, V22.S4, V23.S4], (R6)
	RET

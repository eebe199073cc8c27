#include "textflag.h"

// JOIN gathers the top bits of two vectors' bytes in mask, and drops those from number DX on, which lie past the line.
#define JOIN(low, high, mask) \
	VPMOVMSKB low, mask; \
	VPMOVMSKB high, R12; \
	SHLQ      $32, R12; \
	ORQ       R12, mask; \
	BZHIQ     DX, mask, mask

// MARK takes the lowest delimiter out of AX. One store holds the end of its cell and the start of the next.
#define MARK(offset) \
	TZCNTQ AX, R12; \
	BLSRQ  AX, AX; \
	IMULQ  R8, R12; \
	ADDQ   R9, R12; \
	MOVQ   R12, offset(DI)

// func markDelimiters(cells *Span, line []byte, enough int, delimiter byte) (count int, spaces bool)
TEXT ·markDelimiters(SB), NOSPLIT, $0-57
	MOVQ         cells+0(FP), DI
	ADDQ         $4, DI                  // DI points to the End of the open cell.
	MOVQ         enough+32(FP), R13
	LEAQ         (DI)(R13*8), R13        // Once DI has come to R13, delimiters are only counted.
	MOVQ         line_base+8(FP), SI
	MOVQ         line_len+16(FP), CX     // CX counts the bytes that are left.
	MOVQ         $0x100000001, R8
	MOVQ         $0x100000000, R9        // R9 is what a delimiter at the stride's first byte stores.
	XORL         R10, R10                // R10 collects the spaces.
	MOVBLZX      delimiter+40(FP), AX
	VMOVD        AX, X4
	VPBROADCASTB X4, Y4
	MOVL         $0x22, AX               // This is the quotation mark.
	VMOVD        AX, X5
	VPBROADCASTB X5, Y5
	MOVL         $0x21, AX               // Spaces and control characters lie below this.
	VMOVD        AX, X6
	VPBROADCASTB X6, Y6

stride:
	TESTQ   CX, CX
	JLE     done
	MOVQ    $64, DX
	CMPQ    CX, DX
	CMOVQLT CX, DX
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1

	// A byte that is not ASCII has its top bit already.
	VPCMPEQB Y5, Y0, Y2
	VPCMPEQB Y5, Y1, Y3
	VPOR     Y0, Y2, Y2
	VPOR     Y1, Y3, Y3
	JOIN(Y2, Y3, BX)
	TESTQ    BX, BX
	JNZ      refuse

	VPCMPEQB Y4, Y0, Y2
	VPCMPEQB Y4, Y1, Y3
	JOIN(Y2, Y3, AX)
	VPCMPGTB Y0, Y6, Y2
	VPCMPGTB Y1, Y6, Y3
	JOIN(Y2, Y3, BX)
	ANDNQ    BX, AX, BX
	ORQ      BX, R10

	POPCNTQ AX, R11
	LEAQ    (DI)(R11*8), R11
	CMPQ    DI, R13
	JAE     next

	// Eight at a time spares most mispredicted branches. What is stored past the last delimiter is overwritten or ignored.
mark:
	MARK(0)
	MARK(8)
	MARK(16)
	MARK(24)
	MARK(32)
	MARK(40)
	MARK(48)
	MARK(56)
	ADDQ  $64, DI
	TESTQ AX, AX
	JNZ   mark

next:
	MOVQ R11, DI
	MOVQ R8, R12
	SHLQ $6, R12
	ADDQ R12, R9
	ADDQ $64, SI
	SUBQ $64, CX
	JMP  stride

done:
	SUBQ  cells+0(FP), DI
	SHRQ  $3, DI
	MOVQ  DI, count+48(FP)
	TESTQ R10, R10
	SETNE spaces+56(FP)
	VZEROUPPER
	RET

refuse:
	MOVQ $-1, count+48(FP)
	MOVB $0, spaces+56(FP)
	VZEROUPPER
	RET

#include "go_asm.h"
#include "textflag.h"

// LAG is how many keys after its prefetch a bucket is searched.
#define LAG 24

// func probe(x index, keys []uint64, numbers []uint32)
TEXT ·probe(SB), NOSPLIT, $0-72
	MOVQ x_base+0(FP), R8
	MOVQ x_len+8(FP), R9
	MOVQ keys_base+24(FP), SI
	MOVQ keys_len+32(FP), R10
	MOVQ numbers_base+48(FP), DI
	MOVQ $0xbf58476d1ce4e5b9, R11
	MOVQ $0x94d049bb133111eb, R12

	// CX is the key to search for, and the key LAG after it is prefetched. Until the search, its number holds its tag.
	MOVQ $-LAG, CX

next:
	LEAQ LAG(CX), R13
	CMPQ R13, R10
	JGE  search

	// This is compute.HashKey, and then index.home.
	MOVQ       (SI)(R13*8), AX
	MOVQ       AX, BX
	SHRQ       $30, BX
	XORQ       BX, AX
	IMULQ      R11, AX
	MOVQ       AX, BX
	SHRQ       $27, BX
	XORQ       BX, AX
	IMULQ      R12, AX
	MOVQ       AX, BX
	SHRQ       $31, BX
	XORL       BX, AX
	MOVL       AX, (DI)(R13*4)
	IMULQ      R9, AX
	SHRQ       $32, AX
	SHLQ       $6, AX
	PREFETCHT0 (R8)(AX*1)

search:
	TESTQ CX, CX
	JL    advance
	CMPQ  CX, R10
	JGE   done
	MOVL  (DI)(CX*4), AX
	MOVQ  AX, BX
	IMULQ R9, BX
	SHRQ  $32, BX
	SHLQ  $6, BX
	ADDQ  R8, BX

	// Compare the bucket's eight tags at once. DX gets two bits for each.
	MOVL     AX, X0
	PSHUFD   $0, X0, X0
	MOVUPS   (BX), X1
	MOVUPS   16(BX), X2
	MOVUPS   32(BX), X3
	MOVUPS   48(BX), X4
	SHUFPS   $0xdd, X2, X1
	SHUFPS   $0xdd, X4, X3
	PCMPEQL  X0, X1
	PCMPEQL  X0, X3
	PACKSSLW X3, X1
	PMOVMSKB X1, DX

	// Take the first slot that matches, or else the last. If that is empty, its number is Absent.
	ORL     $(1<<14), DX
	BSFL    DX, DX
	MOVL    4(BX)(DX*4), R13
	MOVL    (BX)(DX*4), DX
	TESTL   DX, DX
	CMOVLEQ AX, R13
	DECL    DX
	CMPL    R13, AX
	JEQ     store

	PREFETCHT0 64(BX)
	MOVL       $const_overflowed, DX

store:
	MOVL DX, (DI)(CX*4)

advance:
	INCQ CX
	JMP  next

done:
	RET

// func locateAll(t *Table, numbers []uint32, rows []*float32, bytes int)
TEXT ·locateAll(SB), NOSPLIT, $0-64
	MOVQ t+0(FP), AX
	MOVQ Table_chunks(AX), R8
	MOVL Table_extra(AX), R9
	MOVQ Table_rows(AX), R10
	MOVQ Table_stride(AX), R11
	MOVQ numbers_base+8(FP), SI
	MOVQ numbers_len+16(FP), CX
	MOVQ rows_base+32(FP), DI
	MOVQ bytes+56(FP), R12
	XORL R13, R13

next:
	SUBQ $1, CX
	JL   done
	MOVL (SI), AX
	ADDQ $4, SI
	ADDQ $8, DI
	CMPQ AX, R10
	JLT  locate
	MOVQ R13, -8(DI)
	JMP  next

locate:
	// This is Table.locate. BX becomes the chunk, and DX the row within it.
	MOVQ    AX, BX
	SUBQ    R9, BX
	CMOVQLT R13, BX
	MOVQ    BX, DX
	ANDQ    $(const_chunkRows-1), DX
	SHRQ    $const_chunkBits, BX
	TESTQ   BX, BX
	CMOVQEQ AX, DX
	IMULQ   R11, DX
	LEAQ    (BX)(BX*2), BX
	MOVQ    (R8)(BX*8), AX
	LEAQ    (AX)(DX*4), AX
	MOVQ    AX, -8(DI)
	LEAQ    -1(AX)(R12*1), BX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JB         line
	PREFETCHT0 (BX)
	JMP        next

done:
	RET

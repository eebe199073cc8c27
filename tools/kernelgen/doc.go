// Kernelgen writes the x86 assembly of internal/compute/kernel, for AVX2 and for AVX-512, from one
// description that takes the vector width as a parameter.
//
// Usage:
//
//	kernelgen DIRECTORY
//
// Its tests run both instruction streams in an interpreter, so the AVX-512 kernels are
// checked on processors that cannot execute them.
package main

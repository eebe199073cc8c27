package fault

import "google.golang.org/grpc/codes"

// Unwritable explains an error of the job's folder.
func Unwritable(err error) *Error {
	return Because(OutputUnwritable, codes.FailedPrecondition,
		"the job's folder cannot be written: %v; check --out, and the volume's space and permissions", err)
}

// Package packaging holds what scripts/package puts beside the programs, and
// the tests that install cordon as its users do.
package packaging

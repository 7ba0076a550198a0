// Package layout has no code. Its tests hold the source tree to its shape and its style.
package layout

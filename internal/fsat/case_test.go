package fsat_test

import (
	"testing"

	"github.com/cordon/cordon/internal/fsat"
)

func TestMayAlias(t *testing.T) {
	for _, tc := range []struct {
		a, b string
		want bool
	}{
		{".envrc", ".ENVRC", true},
		{".envrc", ".envrc. .", true},
		{".git", ".g\u200cit", true},
		{".git", ".git\ufe0f", true},
		{"hooks", "hoo\u212as", true}, // the Kelvin sign
		{".vscode", ".v\u017fcode", true},
		{"config", "con\ufb01g", true},
		{"classes", "cla\u00dfes", true},
		{".envrc", "envrc", false},
		{".envrc", ".envrc2", false},
		{".git", ". git", false},
		{".git", ".g\u00edt", false},
	} {
		if got, folded := fsat.MayAlias(tc.a, tc.b), fsat.Fold(tc.a) == fsat.Fold(tc.b); got != tc.want || folded != tc.want {
			t.Errorf("%q and %q: MayAlias says %t and Fold %t, want %t", tc.a, tc.b, got, folded, tc.want)
		}
	}
}

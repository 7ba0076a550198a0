package tilde

import "testing"

func TestExpand(t *testing.T) {
	for path, want := range map[string]string{
		"~": "/h", "~/": "/h/", "~/a/../b": "/h/a/../b", "~bob/a": "~bob/a", "./~": "./~", "/~/a": "/~/a", "": "",
	} {
		if got := Expand(path, "/h"); got != want {
			t.Errorf("Expand(%q) = %q, want %q", path, got, want)
		}
	}
}

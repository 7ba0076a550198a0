package netns

import "testing"

func TestWithOwnName(t *testing.T) {
	const local = "127.0.0.1 localhost\n"
	for hosts, want := range map[string]string{
		local + "127.0.1.1 box # mine\n":                local + "127.0.1.1 box # mine\n",
		local + "10.0.0.5 box.lan BOX\r\n10.0.0.6 db\n": local + "127.0.0.1\tbox.lan BOX\n10.0.0.6 db\n",
		local + "127.0.1.1 box\nfe80::1%eth0\tbox":      local + "127.0.1.1 box\n127.0.0.1\tbox\n",
		local + "10.0.0.6 boxer # box":                  local + "10.0.0.6 boxer # box\n127.0.0.1\tbox\n",
		local + "::1 box\n":                             local + "::1 box\n127.0.0.1\tbox\n",
	} {
		if got := WithOwnName(hosts, "box"); got != want {
			t.Errorf("%q: got %q, want %q", hosts, got, want)
		}
	}
}

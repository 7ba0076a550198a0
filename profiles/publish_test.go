package profiles

import (
	"bytes"
	"slices"
	"testing"
)

func TestPublishedPortsAreShownAsTheyAreRead(t *testing.T) {
	w := newWorld(t, files{minePath: `{"network": {"publish": [80, "80:80", "18000:8000"]}}`})
	p := w.load("mine", Flag{"publish", "0:8000"}, Flag{"publish", "018000:8000"})
	if want := []Port{{80, 80}, {18000, 8000}, {0, 8000}}; !slices.Equal(p.Publish, want) {
		t.Fatal(p.Publish)
	}
	if shown := bytes.Join(bytes.Fields(p.Show()), nil); !bytes.Contains(shown, []byte(`"publish":[80,"18000:8000","0:8000"`)) {
		t.Errorf("%s", shown)
	}
	for _, bad := range []string{"0", "0:0", "80:0", ":80", "80:", "65536:80", "-1:80", "127.0.0.1:80:80", "80/udp"} {
		if checkPublished(bad) == nil {
			t.Errorf("took %q", bad)
		}
	}
}

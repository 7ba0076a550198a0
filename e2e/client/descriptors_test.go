package client_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/nsjail"
)

func TestExtraFiles(t *testing.T) {
	eachWay(t, func(t *testing.T, sh shell) {
		reader, writer, err := os.Pipe()
		must(t, err)
		cmd := sh(t.Context(), "ls /proc/$$/fd; echo passed >&4")
		cmd.ExtraFiles = []*os.File{nil, writer}
		listed := output(t, cmd, 0)
		must(t, writer.Close())
		got, err := io.ReadAll(reader)
		must(t, err, reader.Close())
		if listed != "0\n1\n2\n4\n" || string(got) != "passed\n" {
			t.Errorf("the command had %q, and wrote %q", listed, got)
		}

		folder, err := os.Open(".")
		must(t, err)
		for cause, file := range map[string]*os.File{"folder": folder, "closed": writer} {
			cmd = sh(t.Context(), "true")
			cmd.ExtraFiles = []*os.File{file}
			if _, err := cmd.Run(); err == nil || !strings.Contains(err.Error(), cause) || nsjail.Fix(err) == "" {
				t.Errorf("%s: %v", cause, err)
			}
		}
		must(t, folder.Close())
	})
}

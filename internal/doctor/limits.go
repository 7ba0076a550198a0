package doctor

import (
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/limits"
	"github.com/cordon/cordon/profiles"
)

// limitsFinding sets each limit, on no command, and takes it down again.
func limitsFinding() Finding {
	want := profiles.Limits{Memory: 1 << 30, CPUs: 1, Processes: 1024}
	group, err := limits.Open(want, true, limits.Sandbox{Namespaces: true})
	held, why := append(group.Enforced(), limits.TmpSize), group.WaivedError()
	closeErr := group.Close()
	if err == nil {
		err = closeErr
	}
	if err == nil {
		err = why
	}
	detail := "enforced: " + strings.Join(held, ", ")
	if err != nil {
		return Finding{"limits", StatusLimited, detail + "; " + err.Error(), fault.Fix(err)}
	}
	return Finding{"limits", StatusOK, detail, ""}
}

package step

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// hit records that a step ran into a limit.
func (a *Attempt) hit(limit sessions.Limit, format string, args ...any) {
	if !slices.Contains(a.Limits, limit) {
		a.Limits, a.Notices = append(a.Limits, limit), append(a.Notices, fmt.Sprintf(format, args...))
	}
}

// noteBreaches records the limits that a machine says it ran into.
func (a *Attempt) noteBreaches(breaches []sessions.Breach) {
	for _, breach := range breaches {
		config, killed := a.Machine.Config, killedFor(breach.Limit, breaches)
		switch breach.Limit {
		case guest.LimitMemory:
			a.hit(sessions.LimitMemory, "the sandbox reached its memory limit of %s%s; %s", size(config.Memory), killed, a.cure("--memory", config.Memory))
		case guest.LimitProcesses:
			a.hit(sessions.LimitProcesses, "the sandbox reached its limit of %d processes%s; `new --processes` sets it", config.Processes, killed)
		case guest.LimitDisk:
			a.hit(sessions.LimitDisk, "the sandbox reached its disk limit of %s; %s", size(config.Disk), a.cure("--disk", config.Disk))
		}
	}
}

// cure names the command that tries the step again with twice the limit.
func (a *Attempt) cure(flag string, limit int64) string {
	more := fmt.Sprintf("%s %dM", flag, limit>>19)
	if limit%(1<<29) == 0 {
		more = fmt.Sprintf("%s %dG", flag, limit>>29)
	}
	if a.Kind == sessions.KindStart {
		return fmt.Sprintf("`new %s` gives it more", more)
	}
	return fmt.Sprintf("`stepwind branch %s NAME %s` goes back with more", a.session.Ref(a.parent.Number), more)
}

func killedFor(limit string, breaches []sessions.Breach) string {
	var names []string
	for _, breach := range breaches {
		if name := fmt.Sprintf("%.32q", breach.Killed); breach.Limit == limit && breach.Killed != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ", and killed " + strings.Join(names, ", ")
}

func size(bytes int64) string { return strings.Replace(humanize.IBytes(uint64(bytes)), ".0 ", " ", 1) }

// denialNotices tell of denied requests, which most programs report only as a failed proxy.
func denialNotices(requests []sessions.Request) []string {
	const named = 3
	var hosts []string
	for _, request := range requests {
		if host := fmt.Sprintf("%.80q", request.Host); !request.Allowed && len(hosts) <= named && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	if len(hosts) > named {
		hosts[named] = "others"
	}
	return []string{"the network denied requests to " + strings.Join(hosts, ", ") + "; the step's trace says why, and `stepwind branch` takes --allow-host"}
}

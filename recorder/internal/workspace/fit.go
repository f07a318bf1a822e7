package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stepwind/stepwind/sessions"
)

const blockSize = 4096

// room is what an entry takes of a sandbox's disk.
func (e entry) room() int64 {
	if !e.info.Mode().IsRegular() || e.info.Size() == 0 {
		return blockSize / 2
	}
	return (e.info.Size() + blockSize - 1) / blockSize * blockSize
}

// roomBy adds up the entries under the keys that group gives them.
func (c *Copy) roomBy(group func(entry) string) (rooms map[string]int64, total int64) {
	rooms = map[string]int64{}
	for _, e := range c.entries {
		rooms[group(e)] += e.room()
		total += e.room()
	}
	return rooms, total
}

func largestFirst(rooms map[string]int64) []string {
	return slices.SortedFunc(maps.Keys(rooms), func(a, b string) int { return cmp.Or(cmp.Compare(rooms[b], rooms[a]), cmp.Compare(a, b)) })
}

// fit leaves out what git ignores, largest first, until a tenth of the disk is free to work in.
func (c *Copy) fit(ctx context.Context) error {
	limit := c.options.Disk / 10 * 9
	if _, total := c.roomBy(func(entry) string { return "" }); total <= limit {
		return nil
	}
	c.keepTracked(ctx)
	ignored, total := c.roomBy(func(e entry) string { return e.ignoredWith })
	needed, enough := ignored[""], diskFor(total)
	delete(ignored, "")
	if needed > c.options.Disk {
		return c.tooLarge(enough)
	}
	// If the rest leaves no tenth free either, small things may as well stay.
	limit = max(limit, (needed+c.options.Disk)/2)
	left := map[string]bool{}
	for _, name := range largestFirst(ignored) {
		if total <= limit {
			break
		}
		total, left[name] = total-ignored[name], true
		if len(left) <= maxNamed {
			c.options.Notify(fmt.Sprintf("left out %s (%s), which git ignores and which would not fit; `--disk %s` brings it", name, size(ignored[name]), enough))
		}
	}
	if len(left) > maxNamed {
		c.options.Notify(fmt.Sprintf("left out %d smaller files and folders for the same reason", len(left)-maxNamed))
	}
	c.entries = slices.DeleteFunc(c.entries, func(e entry) bool { return left[e.ignoredWith] })
	return nil
}

// maxNamed bounds the files and folders that messages name.
const maxNamed = 5

// keepTracked marks what is committed in spite of the rules, and its parents, as not ignored.
func (c *Copy) keepTracked(ctx context.Context) {
	listed, _ := hostGit(ctx, c.Source.Dir, "ls-files", "-z") // without a repository, nothing is tracked
	tracked := map[string]bool{}
	for name := range strings.SplitSeq(listed, "\x00") {
		for ; name != "" && !tracked[name]; name = path.Dir(name) {
			tracked[name] = true
		}
	}
	for i, e := range c.entries {
		if tracked[e.name] {
			c.entries[i].ignoredWith = ""
		}
	}
}

func (c *Copy) tooLarge(enough string) error {
	rooms, _ := c.roomBy(func(e entry) string {
		if e.ignoredWith != "" {
			return ""
		}
		top, _, _ := strings.Cut(e.name, "/")
		return top
	})
	delete(rooms, "")
	delete(rooms, ".")
	var largest []string
	for _, name := range largestFirst(rooms)[:min(len(rooms), maxNamed)] {
		largest = append(largest, fmt.Sprintf("%s (%s)", name, size(rooms[name])))
	}
	return sessions.Errorf(sessions.ErrInvalid, "the workspace does not fit the sandbox's disk of %s: pass `--disk %s`, or leave something out with --exclude; its largest parts are %s",
		size(c.options.Disk), enough, strings.Join(largest, ", "))
}

// diskFor returns a value for --disk that holds so many bytes, with room to work.
func diskFor(bytes int64) string {
	if megabytes := (bytes+bytes/4)>>20 + 1; megabytes < 1024 {
		return fmt.Sprint(megabytes, "M")
	}
	return fmt.Sprint((bytes+bytes/4)>>30+1, "G")
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

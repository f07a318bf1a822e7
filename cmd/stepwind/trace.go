package main

import (
	"cmp"
	"fmt"
	"net"
	"strings"

	"github.com/stepwind/stepwind/diffview/processview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// These are indexed by sessions.Op.
var (
	opSigns  = [...]string{"+", "~", "-", ">"}
	opStyles = [...]style{green, yellow, red, cyan}
)

// trace prints a line for each entry of a trace. The ref is for the hint on how to see more.
func (p *page) trace(indent string, trace jsonview.Trace, ref string) {
	versions := map[string]string{}
	for _, use := range trace.Shared {
		versions[use.Path] = "; " + termtext.Line(sessions.SharedUse(use).Label())
	}
	version := func(path string) string {
		defer delete(versions, path)
		return versions[path]
	}
	for op, files := range [][]jsonview.File{trace.FilesCreated, trace.FilesModified, trace.FilesDeleted, trace.FilesRenamed} {
		for _, file := range files {
			name := termtext.Line(exact(file.Path, file.PathBase64))
			if file.From != "" {
				name = termtext.Line(exact(file.From, file.FromBase64)) + " -> " + name
			}
			p.linef("%s%s %s %s", indent, p.paint(opStyles[op], opSigns[op]), name, p.paint(dim, strings.TrimSpace("("+describeFile(file)+version(file.Path)+") "+processview.Writer(file.PID, file.Program))))
		}
	}
	for _, file := range trace.FilesRead {
		p.linef("%s%s", indent, p.paint(dim, "~ "+termtext.Line(exact(file.Path, file.PathBase64))+" (read"+version(file.Path)+")"))
	}
	if len(trace.Shared) == 1 && len(versions) == 1 { // it was listed, missing, or left as it was
		name := trace.Shared[0].Path
		p.linef("%s%s", indent, p.paint(dim, "~ "+termtext.Line(name)+" (seen"+version(name)+")"))
	}
	if trace.WritersUnknown > 0 {
		p.linef("%s%s", indent, p.paint(dim, "… the writer of "+termtext.Count(trace.WritersUnknown, "file")+" is not known"))
	}
	if trace.Housekeeping > 0 {
		p.linef("%s%s", indent, p.paint(dim, "… and "+termtext.Count(trace.Housekeeping, "housekeeping file")+" of the agent"))
	}
	for _, request := range trace.Requests {
		p.request(indent, sessions.Request(request))
	}
	if trace.RequestsOmitted > 0 {
		p.linef("%s… and %s that were not recorded", indent, termtext.Count(trace.RequestsOmitted, "more request"))
	}
	if totals := trace.Totals; trace.NextOffset > 0 && max(totals.Created, totals.Modified, totals.Deleted, totals.Renamed, totals.Read, totals.Requests) > trace.NextOffset {
		p.linef("%s… of %d created, %d modified, %d deleted, %d renamed, %d read and %d requests; more with `stepwind show %s --offset %d`",
			indent, totals.Created, totals.Modified, totals.Deleted, totals.Renamed, totals.Read, totals.Requests, ref, trace.NextOffset)
	}
	p.running(indent+p.paint(green, "+"), trace.ProcessesStarted, trace.PortsOpened)
	p.running(indent+p.paint(red, "-"), trace.ProcessesEnded, trace.PortsClosed)
}

// processes draws a step's process tree, folded unless all of it is asked for.
func (p *page) processes(trace sessions.Trace, ref string, all bool) {
	rows, folded := processview.Rows(trace, all)
	if len(rows) == 0 {
		return
	}
	p.linef("\n%s", p.paint(bold, "processes"))
	for _, row := range rows {
		command, ink := row.Command, dim
		if !all {
			command = termtext.Fit(command, max(cmp.Or(p.width, 160)-termtext.Width(row.Rails+row.Remark)-4, 20))
		}
		if command != "" {
			command += "  "
		}
		if row.Failed {
			ink = red
		}
		p.linef("  %s%s%s", p.paint(dim, row.Rails), command, p.paint(ink, row.Remark))
	}
	if folded {
		p.linef("  %s", p.paint(dim, "all of them with `stepwind show "+ref+" --processes`"))
	}
}

func (p *page) request(indent string, request sessions.Request) {
	sign, outcome := p.paint(red, "x"), termtext.Line(request.Outcome())
	if request.Allowed && request.Reason == "" {
		sign, outcome = p.paint(cyan, "@"), outcome+", "+termtext.Bytes(request.Received)+" received"
	}
	p.linef("%s%s %s %s", indent, sign, termtext.Line(request.Target()), p.paint(dim, "("+outcome+")"))
}

func (p *page) running(prefix string, processes []jsonview.Process, ports []jsonview.Port) {
	for _, process := range processes {
		p.linef("%s process %d: %s", prefix, process.PID, termtext.Line(process.Command))
	}
	for _, port := range ports {
		p.linef("%s port %s", prefix, termtext.Line(net.JoinHostPort(port.Address, fmt.Sprint(port.Number))+"/"+port.Protocol))
	}
}

func exact(text string, raw []byte) string {
	if raw != nil {
		return string(raw)
	}
	return text
}

func describeFile(file jsonview.File) string {
	var facts []string
	switch {
	case file.Type == "symlink":
		facts = append(facts, "symlink to "+termtext.Line(exact(file.Target, file.TargetBase64)))
	case file.Type != "":
		facts = append(facts, file.Type)
	case file.OldSize != nil && *file.OldSize != *file.NewSize:
		facts = append(facts, termtext.Bytes(*file.OldSize)+" -> "+termtext.Bytes(*file.NewSize))
	case file.NewSize != nil:
		facts = append(facts, termtext.Bytes(*file.NewSize))
	case file.Size != nil:
		facts = append(facts, termtext.Bytes(*file.Size))
	}
	if file.OldType != "" {
		facts = append(facts, "was a "+file.OldType)
	} else if file.OldMode != "" {
		facts = append(facts, "mode "+file.OldMode+" -> "+file.NewMode)
	}
	if file.OldOwner != "" {
		facts = append(facts, "owner "+file.OldOwner+" -> "+file.NewOwner)
	}
	return strings.Join(facts, ", ")
}

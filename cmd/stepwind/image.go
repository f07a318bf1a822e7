package main

import (
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/vmm/image"
)

func (a *app) images() (*image.Cache, error) {
	s, err := a.store()
	if err != nil {
		return nil, err
	}
	return recorder.Images(s.Dir()), nil
}

func (a *app) imageCommand() *cobra.Command {
	return parentOf("image", "Add, build, list and remove the images that sandboxes start from", a.imageAddCommand(), a.imageBuildCommand(), a.imageListCommand(), a.imageRmCommand())
}

func (a *app) imageAddCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "add IMAGE",
		Short: "Fetch or unpack an image now, or bring a tag up to date",
		Example: `  stepwind image add python:3.12-slim
  stepwind image add saved.tar`,
		Args: takes("IMAGE"),
		RunE: with(a.images, func(command *cobra.Command, args []string, images *image.Cache) error {
			added, err := images.Refresh(command.Context(), args[0], a.say)
			if err != nil {
				return err
			}
			for _, warning := range added.Warnings {
				a.say(warning)
			}
			summary, err := images.Find(added.ID)
			if err != nil {
				return err
			}
			return a.report(summary, "%s is ready as %s", args[0], image.ShortID(added.ID))
		}),
	}
}

func (a *app) imageListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the store's images", Example: "  stepwind image list --json", Args: takes(),
		RunE: with(a.client, func(command *cobra.Command, _ []string, c *client.Client) error {
			all, err := c.Images(command.Context())
			if err != nil {
				return err
			}
			return a.print(all, func(p *page) {
				rows := p.headings("ID", "SIZE", "ADDED", "NAMES")
				for _, summary := range all {
					rows = append(rows, []string{image.ShortID(summary.ID), termtext.Bytes(summary.Size), humanize.Time(summary.Added), termtext.Line(strings.Join(summary.Refs, ", "))})
				}
				p.table(rows)
			})
		}),
	}
}

func (a *app) imageRmCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rm IMAGE", Short: "Remove an image that no session uses", Example: "  stepwind image rm python:3.12-slim", Args: takes("IMAGE"),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			summary, err := c.RemoveImage(command.Context(), args[0])
			if err != nil {
				return err
			}
			return a.report(summary, "removed %s", image.ShortID(summary.ID))
		}),
	}
}

# The .deb and the .rpm. ./build sets the variables.
name: stepwind
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: devel
maintainer: The Stepwind authors
license: Apache-2.0
description: |
  Time-travel debugger for AI agent sandboxes
  Stepwind records an agent's sandbox one step at a time. You can go back to
  any step, branch from it and compare two runs.

contents:
  - { src: "${STAGE}/bin/*", dst: /usr/bin/, expand: true }
  - { src: "${STAGE}/share/man/man1/*", dst: /usr/share/man/man1/, expand: true }
  - { src: "${STAGE}/share/bash-completion/completions/*", dst: /usr/share/bash-completion/completions/, expand: true }
  - { src: "${STAGE}/share/fish/vendor_completions.d/*", dst: /usr/share/fish/vendor_completions.d/, expand: true }

  - { packager: deb, src: "${STAGE}/share/zsh/site-functions/*", dst: /usr/share/zsh/vendor-completions/, expand: true }
  - { packager: deb, src: LICENSE, dst: /usr/share/doc/stepwind/copyright }
  - { packager: deb, src: "${STAGE}/THIRD_PARTY_LICENSES", dst: /usr/share/doc/stepwind/THIRD_PARTY_LICENSES, expand: true }
  - { packager: deb, src: deploy/packages/apparmor-profile, dst: /usr/share/stepwind/apparmor-profile }

  - { packager: rpm, src: "${STAGE}/share/zsh/site-functions/*", dst: /usr/share/zsh/site-functions/, expand: true }
  - { packager: rpm, type: license, src: LICENSE, dst: /usr/share/licenses/stepwind/LICENSE }
  - { packager: rpm, type: license, src: "${STAGE}/THIRD_PARTY_LICENSES", dst: /usr/share/licenses/stepwind/THIRD_PARTY_LICENSES, expand: true }

overrides:
  deb:
    # With these, a sandbox has more users than root.
    recommends: [uidmap]
    scripts:
      postinstall: deploy/packages/postinst
      postremove: deploy/packages/postrm

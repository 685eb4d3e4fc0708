# Compiles each of recipes/*.yaml that is out of date, verifies it, and publishes it in a release.
# To use it for your own recipes, copy it into their repository: see docs/guide/shipping.md.
name: packs

on:
  push:
    branches: [main]
    paths: [recipes/**, .github/workflows/packs.yml]
  workflow_dispatch:
    inputs:
      force:
        description: Also compile the packs that are up to date
        type: boolean

concurrency: packs # two runs must not upload at once

permissions:
  contents: write

env:
  RELEASE: packs
  GH_REPO: ${{ github.repository }}

jobs:
  compiler:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.INGOT_REPOSITORY || github.repository }}
          ref: ${{ vars.INGOT_REF }}
          persist-credentials: false
      - run: ./dev build
      - uses: actions/upload-artifact@v4
        with:
          name: ingotc
          path: build/bin/ingotc
          retention-days: 1

  plan:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: list
        run: |
          names=$(basename -s .yaml recipes/*.yaml | sed 's/.*/"&"/' | paste -sd ,)
          echo "names=[$names]" >>"$GITHUB_OUTPUT"
      - id: release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release view "$RELEASE" || gh release create "$RELEASE" --prerelease --notes "Packs for ingot pull"

  pack:
    needs: [compiler, plan]
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        name: ${{ fromJSON(needs.plan.outputs.names) }}
    env:
      RECIPE: recipes/${{ matrix.name }}.yaml
      PACK: ${{ matrix.name }}.ingot
      HF_TOKEN: ${{ secrets.HF_TOKEN }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - &fetch-compiler
        uses: actions/download-artifact@v4
        with:
          name: ingotc
          path: ${{ runner.temp }}
      - &install
        name: install
        run: |
          sudo install "$RUNNER_TEMP/ingotc" /usr/local/bin
          sudo apt-get update -q
          sudo apt-get install -y -q libjansson4 libpcre2-8-0 libyaml-0-2 libvulkan1 mesa-vulkan-drivers
      - id: check
        if: ${{ !inputs.force }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if gh release download "$RELEASE" --pattern "$PACK.json" --dir published &&
            ingotc compile "$RECIPE" -o "published/$PACK.json" --check; then
            echo current=true >>"$GITHUB_OUTPUT"
          fi
      - id: compile
        if: ${{ !steps.check.outputs.current }}
        run: ingotc compile "$RECIPE" -o "$PACK"
      - id: verify
        if: ${{ !steps.check.outputs.current }}
        run: ingotc verify "$PACK" --recipe "$RECIPE"
      - id: publish
        if: ${{ !steps.check.outputs.current }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # A release takes files of under 2 GiB. The manifest goes last, since it is what says "done".
          flags=()
          if (($(stat -c %s "$PACK") >= 2 ** 31)); then flags=(--shards); fi
          ingotc publish "$PACK" -o site "${flags[@]}"
          find site -type f ! -name '*.json' -exec gh release upload "$RELEASE" --clobber {} +
          gh release upload "$RELEASE" --clobber "site/$PACK.json"

  catalog:
    needs: pack
    if: ${{ !cancelled() && needs.pack.result != 'skipped' }} # one pack's failure does not hold up the others
    runs-on: ubuntu-24.04
    steps:
      - *fetch-compiler
      - *install
      - id: catalog
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download "$RELEASE" --pattern '*.ingot.json' --dir site
          ingotc publish -o site
          gh release upload "$RELEASE" --clobber site/catalog.json

import os

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.slow
def test_a_first_download_that_fails_shows_one_message_in_a_notebook(http_server, tmp_path):
    code = "from skinnb.data.pretrained import Weights\nWeights('timm/vgg16.tv_in1k')"
    cell = nbformat.v4.new_code_cell(code)
    client = NotebookClient(nbformat.v4.new_notebook(cells=[cell]), allow_errors=True)
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{http_server.server_port}", "HF_HOME": str(tmp_path)}
    executed = client.execute(env=os.environ | hub | {"SKINNB_MODELS": "", "HF_HUB_OFFLINE": "0"})
    (shown,) = [out for out in executed.cells[0].outputs if out.output_type != "display_data"]
    (line,) = shown.traceback
    assert "timm/vgg16.tv_in1k could not be loaded" in line and "404" in line
    assert "SKINNB_MODELS" in line

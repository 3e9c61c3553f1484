import pytest
from ellipse_project import open_ellipse_session

PANEL_CONTENT_WIDTH = 294


@pytest.fixture
def session(qapp):
    with open_ellipse_session() as session:
        yield session


@pytest.fixture
def prior(session):
    return session.project.priors.get(session.selection.structure_id)


@pytest.fixture
def show_widget(application_theme, qtbot):
    """A function that shows a widget at the width that it has in a panel."""

    def show_widget(widget, height=400):
        qtbot.addWidget(widget)
        widget.resize(PANEL_CONTENT_WIDTH, height)
        with qtbot.waitExposed(widget):
            widget.show()
        qtbot.wait(1)
        return widget

    return show_widget
